#include "cachepipe/job/trust.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/secret.h"
#include "cachepipe/base/text/textfile.h"

#define KEY_FILE_LIMIT MIB

static bool is_pem(const char *source)
{
	return strstr(source, "-----") != NULL;
}

/*
 * What names no file may be a private key that has lost its BEGIN line. Those are base64, which has no dot.
 */
static bool is_safe_to_show(const char *source)
{
	return !strpbrk(source, " \r\n") && (strchr(source, '.') || source[0] == '/' || strlen(source) < 32);
}

static void wipe(struct buffer *text)
{
	if (text->data)
		explicit_bzero(text->data, text->capacity);
	buffer_free(text);
}

static bool read_file(const char *origin, const char *path, struct buffer *text, struct error *error)
{
	if (textfile_read(path, KEY_FILE_LIMIT, text))
		return !memchr(text->data, '\0', text->size) ||
		       fail(error, ERROR_USAGE, "%s: %s is binary or UTF-16, not PEM", origin, path);
	if (errno == ENOMEM)
		return fail_memory(error);
	if (is_safe_to_show(path))
		return fail(error, ERROR_USAGE, "%s: cannot read %s: %m", origin, path);
	return fail(
		error, ERROR_USAGE,
		"%s is neither PEM, with its BEGIN and END lines, nor the name of a file that can be read",
		origin);
}

/* Gets the PEM that `source` stands for; and in `path`, if it was a file, where that is. */
static bool load(const char *origin, const char *source, struct buffer *text, char **path,
		 struct error *error)
{
	if (is_pem(source)) {
		buffer_add(text, source, strlen(source));
		return true;
	}
	*path = home_expand(source, error);
	return *path && read_file(origin, *path, text, error);
}

/* Even running out of memory must not end in a run that goes on unsigned, as --soft-fail would let it. */
static bool refuse(const char *origin, const char *path, struct error *error)
{
	if (error->kind != ERROR_USAGE)
		return fail(error, ERROR_USAGE, "%s: %s", origin, error->message);
	if (path)
		return fail(error, ERROR_USAGE, "%s: %s %s", origin, path, error->message);
	return fail(error, ERROR_USAGE, "%s %s", origin, error->message);
}

static bool adopt_private_key(struct trust *trust, const char *pem, struct error *error)
{
	trust->private_key = ed25519_read_private(pem, error);
	if (!trust->private_key)
		return false;
	*array_add(&trust->accepted) = *ed25519_public_of(trust->private_key);
	return ed25519_fingerprint(ed25519_public_of(trust->private_key), &trust->own, error);
}

bool trust_add_private_key(struct trust *trust, const char *origin, const char *source, struct error *error)
{
	struct buffer text = { 0 };
	bool ok = load(origin, source, &text, &trust->key_file, error);

	if (ok && !adopt_private_key(trust, buffer_text(&text), error))
		ok = refuse(origin, trust->key_file, error);
	if (ok)
		secret_remember("the signing key", buffer_text(&text));
	wipe(&text);
	return ok;
}

bool trust_add_public_keys(struct trust *trust, const char *origin, const char *source, struct error *error)
{
	struct buffer text = { 0 };
	char *path = NULL;
	bool ok = load(origin, source, &text, &path, error);

	if (ok && !ed25519_read_public(buffer_text(&text), &trust->accepted, error))
		ok = refuse(origin, path, error);
	wipe(&text);
	free(path);
	return ok;
}

void trust_free(struct trust *trust)
{
	ed25519_free_private(trust->private_key);
	free(trust->accepted.items);
	free(trust->key_file);
	free(trust->signed_as);
	*trust = (struct trust){ 0 };
}

bool trust_rejects(const struct trust *trust, const struct error *error)
{
	if (error->kind == ERROR_TOO_NEW)
		return trust_is_required(trust);
	return error->kind == ERROR_CORRUPT || error->kind == ERROR_UNUSABLE;
}

static const char *key_signed_for(const struct trust *trust, const char *key)
{
	return trust->signed_as ? trust->signed_as : key;
}

struct signer trust_signer(const struct trust *trust, const char *key)
{
	return (struct signer){ .private_key = trust->private_key, .cache_key = key_signed_for(trust, key) };
}

static bool accepts(const struct trust *trust, const struct public_key *key)
{
	for (size_t i = 0; i < trust->accepted.count; i++)
		if (memcmp(trust->accepted.items[i].bytes, key->bytes, sizeof(key->bytes)) == 0)
			return true;
	return false;
}

bool trust_check_claim(const struct trust *trust, const char *key, const struct header *header,
		       struct error *error)
{
	struct signature_claim claim;
	struct fingerprint stranger;

	if (!trust_is_required(trust))
		return true;
	if (!signature_read_claim(header, &claim))
		return fail(error, ERROR_UNUSABLE, "it is unsigned");
	if (!accepts(trust, &claim.signer)) {
		if (!ed25519_fingerprint(&claim.signer, &stranger, error))
			return false;
		return fail(error, ERROR_UNUSABLE, "it is signed by %s, a key that is not trusted",
			    stranger.text);
	}
	key = key_signed_for(trust, key);
	if (!key || strcmp(claim.cache_key, key) != 0)
		return fail(error, ERROR_UNUSABLE, "it was signed for another key, '%s'", claim.cache_key);
	return true;
}

bool trust_check_signature(const struct trust *trust, const char *key, const struct header *header,
			   const struct index *index, struct fingerprint *signer, struct error *error)
{
	struct signature_claim claim;
	bool holds = false;

	*signer = (struct fingerprint){ 0 };
	if (!trust_check_claim(trust, key, header, error))
		return false;
	key = key_signed_for(trust, key);

	bool is_for_this_key =
		signature_read_claim(header, &claim) && (!key || strcmp(claim.cache_key, key) == 0);

	if (is_for_this_key && !signature_verify(&claim, &index->signature, index->digest, &holds, error))
		return false;
	if (holds)
		return ed25519_fingerprint(&claim.signer, signer, error);
	if (!trust_is_required(trust))
		return true;
	return fail(error, ERROR_UNUSABLE, "it was altered: its signature %s",
		    index->signature.is_present ? "does not match" : "has been removed");
}
