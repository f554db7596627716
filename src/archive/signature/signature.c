#include "cachepipe/archive/signature/signature.h"

#include <string.h>

/* Keeps a signature made for some other purpose with the same key from passing for one of these. */
#define LABEL "cachepipe signature 1"

bool signature_add_claim(struct header *header, const struct signer *signer, struct error *error)
{
	if (!signer->private_key)
		return true;

	CLEANUP(buffer_free) struct buffer value = { 0 };
	struct wire_out out = { .buffer = &value };

	wire_put_bytes(&out, ed25519_public_of(signer->private_key)->bytes, ED25519_PUBLIC_SIZE);
	wire_put_string(&out, signer->cache_key);
	if (out.failed)
		return fail_memory(error);
	header_add_note(header, SIGNATURE_NOTE, value.data, value.size);
	return true;
}

bool signature_read_claim(const struct header *header, struct signature_claim *claim)
{
	const struct buffer *value = header_note(header, SIGNATURE_NOTE);

	if (!value)
		return false;

	struct wire_in in = { .at = value->data, .left = value->size };

	wire_get_bytes(&in, claim->signer.bytes, ED25519_PUBLIC_SIZE);
	claim->cache_key = wire_get_string(&in);
	return !in.malformed;
}

static bool make_message(const char *cache_key, const uint8_t footer_digest[DIGEST_SIZE],
			 struct buffer *message, struct error *error)
{
	struct wire_out out = { .buffer = message };

	wire_put_string(&out, LABEL);
	wire_put_string(&out, cache_key);
	wire_put_bytes(&out, footer_digest, DIGEST_SIZE);
	return !out.failed || fail_memory(error);
}

bool signature_encode(const struct signer *signer, const uint8_t footer_digest[DIGEST_SIZE],
		      struct buffer *out, struct error *error)
{
	if (!signer->private_key)
		return true;

	uint8_t signature[ED25519_SIGNATURE_SIZE];
	struct buffer message = { 0 };
	bool ok = make_message(signer->cache_key, footer_digest, &message, error) &&
		  ed25519_sign(signer->private_key, &message, signature, error);

	buffer_free(&message);
	if (!ok)
		return false;

	struct wire_out wire = { .buffer = out };
	size_t start = section_begin_optional(&wire, SIGNATURE_TAG);

	wire_put_bytes(&wire, signature, sizeof(signature));
	return section_end(&wire, start, error);
}

bool signature_decode(const struct buffer *section, struct signature *signature, struct error *error)
{
	struct wire_in body;

	if (!section_open(section, SECTION_OPTIONAL, &body, error))
		return false;
	if (memcmp(section_tag(section), SIGNATURE_TAG, SECTION_TAG_SIZE) == 0 &&
	    body.left == ED25519_SIGNATURE_SIZE) {
		wire_get_bytes(&body, signature->bytes, ED25519_SIGNATURE_SIZE);
		signature->is_present = true;
	}
	return true;
}

bool signature_verify(const struct signature_claim *claim, const struct signature *signature,
		      const uint8_t footer_digest[DIGEST_SIZE], bool *holds, struct error *error)
{
	struct buffer message = { 0 };

	*holds = false;
	if (!signature->is_present)
		return true;

	bool ok = make_message(claim->cache_key, footer_digest, &message, error) &&
		  ed25519_verify(&claim->signer, &message, signature->bytes, holds, error);

	buffer_free(&message);
	return ok;
}
