/*
 * A header is text, with one *stanza* for each recipient, and base64 that has no padding:
 *
 *	age-encryption.org/v1
 *	-> X25519 SHARE
 *	WRAPPED-FILE-KEY
 *	-> cachepipe-key
 *	DIGEST-OF-THE-NAME
 *	--- MAC
 *
 * The share is the public half of a key that is made for this one file. Together with the recipient's key it
 * gives the key that wraps the file key. The MAC, under the file key, covers all up to the three dashes. The
 * payload's nonce follows the header, and the payload's key comes from that and the file key.
 */
#include "cachepipe/archive/encryption/age.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/number.h"

#define VERSION_PREFIX "age-encryption.org/"
#define VERSION_LINE VERSION_PREFIX "v1"
#define STANZA_START "-> "
#define NAME_TYPE "cachepipe-key"
#define MAC_START "---"

#define FILE_KEY_SIZE 16
#define WRAPPED_KEY_SIZE (FILE_KEY_SIZE + AGE_TAG_SIZE)
#define PAYLOAD_NONCE_SIZE 16
#define CHUNK_NONCE_SIZE 12

/* A full line of a stanza's body, in characters and in the bytes that they stand for. */
#define LINE_LENGTH 64
#define LINE_BYTES 48

/* Primitives */

/* OpenSSL keeps its errors in a queue for each thread, where libcurl would take them for its own. */
static bool fail_in_openssl(struct error *error)
{
	ERR_clear_error();
	return fail(
		error, ERROR_FAILED,
		"cannot encrypt or decrypt: OpenSSL is out of memory, or lacks X25519 or ChaCha20-Poly1305");
}

/* HKDF-SHA-256. OpenSSL refuses a NULL `salt`, even one of no size. */
static bool derive_key(const uint8_t *secret, size_t secret_size, const void *salt, size_t salt_size,
		       const char *label, uint8_t key[AGE_KEY_SIZE], struct error *error)
{
	EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);
	bool ok = hkdf && EVP_PKEY_derive_init(hkdf) > 0 &&
		  EVP_PKEY_CTX_set_hkdf_md(hkdf, EVP_sha256()) > 0 &&
		  EVP_PKEY_CTX_set1_hkdf_key(hkdf, secret, (int)secret_size) > 0 &&
		  EVP_PKEY_CTX_set1_hkdf_salt(hkdf, salt, (int)salt_size) > 0 &&
		  EVP_PKEY_CTX_add1_hkdf_info(hkdf, (const uint8_t *)label, (int)strlen(label)) > 0 &&
		  EVP_PKEY_derive(hkdf, key, &(size_t){ AGE_KEY_SIZE }) > 0;

	EVP_PKEY_CTX_free(hkdf);
	return ok || fail_in_openssl(error);
}

/* X25519. OpenSSL refuses a point of low order, which would give a secret of zeros. */
static bool agree_on_secret(const uint8_t own[AGE_KEY_SIZE], const uint8_t other[AGE_KEY_SIZE],
			    uint8_t secret[AGE_KEY_SIZE], struct error *error)
{
	EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, own, AGE_KEY_SIZE);
	EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, other, AGE_KEY_SIZE);
	EVP_PKEY_CTX *exchange = pair && peer ? EVP_PKEY_CTX_new(pair, NULL) : NULL;
	bool is_ready = exchange && EVP_PKEY_derive_init(exchange) > 0 &&
			EVP_PKEY_derive_set_peer(exchange, peer) > 0;
	bool ok = is_ready && EVP_PKEY_derive(exchange, secret, &(size_t){ AGE_KEY_SIZE }) > 0;

	EVP_PKEY_CTX_free(exchange);
	EVP_PKEY_free(peer);
	EVP_PKEY_free(pair);
	if (!is_ready)
		return fail_in_openssl(error);
	ERR_clear_error();
	return ok || fail_damaged(error, "its age header holds a share that is no valid key");
}

/* ChaCha20-Poly1305 under one key. The caller frees it. */
static EVP_CIPHER_CTX *new_cipher(const uint8_t key[AGE_KEY_SIZE], bool seals)
{
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();

	if (cipher && EVP_CipherInit_ex(cipher, EVP_chacha20_poly1305(), NULL, key, NULL, seals) == 1)
		return cipher;
	EVP_CIPHER_CTX_free(cipher);
	return NULL;
}

/*
 * The nonce is the chunk's number in eleven bytes, big-endian, and a byte that says whether it is the last.
 */
static bool start_chunk(EVP_CIPHER_CTX *cipher, uint64_t number, bool is_last)
{
	uint8_t nonce[CHUNK_NONCE_SIZE] = { [CHUNK_NONCE_SIZE - 1] = is_last };

	for (size_t i = CHUNK_NONCE_SIZE - 2; number > 0; i--, number >>= 8)
		nonce[i] = (uint8_t)number;
	return EVP_CipherInit_ex(cipher, NULL, NULL, NULL, nonce, -1) == 1;
}

static bool seal_chunk(EVP_CIPHER_CTX *cipher, const uint8_t *plain, size_t size, uint8_t *sealed)
{
	int length;

	if (size > 0 && EVP_CipherUpdate(cipher, sealed, &length, plain, (int)size) != 1)
		return false;
	return EVP_CipherFinal_ex(cipher, sealed + size, &length) == 1 &&
	       EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, AGE_TAG_SIZE, sealed + size) > 0;
}

/* `size` does not count the tag. */
static bool open_chunk(EVP_CIPHER_CTX *cipher, const uint8_t *sealed, size_t size, uint8_t *plain)
{
	int length;

	if (size > 0 && EVP_CipherUpdate(cipher, plain, &length, sealed, (int)size) != 1)
		return false;
	return EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, AGE_TAG_SIZE, (void *)(sealed + size)) >
		       0 &&
	       EVP_CipherFinal_ex(cipher, plain + size, &length) == 1;
}

/* The payload */

uint64_t age_sealed_size(uint64_t plain_size)
{
	uint64_t chunks = plain_size / AGE_CHUNK_SIZE + (plain_size % AGE_CHUNK_SIZE > 0);

	return plain_size + most(chunks, 1) * AGE_TAG_SIZE;
}

uint64_t age_plain_size(uint64_t sealed_size)
{
	uint64_t rest = sealed_size % AGE_SEALED_CHUNK_SIZE;

	return sealed_size / AGE_SEALED_CHUNK_SIZE * AGE_CHUNK_SIZE + rest - least(rest, AGE_TAG_SIZE);
}

bool age_seal(const struct age_payload *payload, struct age_chunks plain, uint8_t *sealed,
	      struct error *error)
{
	EVP_CIPHER_CTX *cipher = new_cipher(payload->key, true);
	bool ok = cipher != NULL;

	for (bool is_done = false; ok && !is_done; plain.first++) {
		size_t size = least(plain.size, AGE_CHUNK_SIZE);

		is_done = size == plain.size;
		ok = start_chunk(cipher, plain.first, is_done && plain.ends_file) &&
		     seal_chunk(cipher, plain.bytes, size, sealed);
		plain.bytes += size;
		plain.size -= size;
		sealed += size + AGE_TAG_SIZE;
	}
	EVP_CIPHER_CTX_free(cipher);
	return ok || fail_in_openssl(error);
}

bool age_open(const struct age_payload *payload, struct age_chunks sealed, uint8_t *plain,
	      struct error *error)
{
	EVP_CIPHER_CTX *cipher = new_cipher(payload->key, false);
	bool ok = true;

	if (!cipher)
		return fail_in_openssl(error);
	for (bool is_done = false; ok && !is_done; sealed.first++) {
		size_t size = least(sealed.size, AGE_SEALED_CHUNK_SIZE), plain_size = age_plain_size(size);
		bool has_valid_size = plain_size > 0 || (size == AGE_TAG_SIZE && sealed.first == 0);

		is_done = size == sealed.size;
		ok = has_valid_size && start_chunk(cipher, sealed.first, is_done && sealed.ends_file) &&
		     open_chunk(cipher, sealed.bytes, plain_size, plain);
		sealed.bytes += size;
		sealed.size -= size;
		plain += plain_size;
	}
	EVP_CIPHER_CTX_free(cipher);
	if (ok)
		return true;
	ERR_clear_error();
	return fail_damaged(error, "its encrypted bytes were altered or cut short");
}

/* The keys of a header */

/* An X25519 stanza. */
struct stanza {
	uint8_t share[AGE_KEY_SIZE];
	uint8_t wrapped_key[WRAPPED_KEY_SIZE];
};

/*
 * The key that wraps the file key, from one side's private key and the other's public one. The file key is
 * sealed under it with a nonce of zeros, and so just like the first chunk of a payload that goes on.
 */
static bool derive_wrapping(const uint8_t own[AGE_KEY_SIZE], const uint8_t other[AGE_KEY_SIZE],
			    const struct stanza *stanza, const struct age_identity *recipient,
			    struct age_payload *wrapping, struct error *error)
{
	uint8_t secret[AGE_KEY_SIZE], salt[2 * AGE_KEY_SIZE];

	memcpy(mempcpy(salt, stanza->share, AGE_KEY_SIZE), recipient->public, AGE_KEY_SIZE);
	return agree_on_secret(own, other, secret, error) &&
	       derive_key(secret, sizeof(secret), salt, sizeof(salt), VERSION_LINE "/X25519", wrapping->key,
			  error);
}

static bool compute_mac(const uint8_t file_key[FILE_KEY_SIZE], const uint8_t *header, size_t size,
			uint8_t mac[DIGEST_SIZE], struct error *error)
{
	uint8_t key[AGE_KEY_SIZE];

	if (!derive_key(file_key, FILE_KEY_SIZE, "", 0, "header", key, error))
		return false;
	return HMAC(EVP_sha256(), key, sizeof(key), header, size, mac, NULL) || fail_in_openssl(error);
}

static bool derive_payload(const uint8_t file_key[FILE_KEY_SIZE], const uint8_t *header, size_t nonce_offset,
			   struct age_payload *payload, struct error *error)
{
	payload->offset = nonce_offset + PAYLOAD_NONCE_SIZE;
	return derive_key(file_key, FILE_KEY_SIZE, header + nonce_offset, PAYLOAD_NONCE_SIZE, "payload",
			  payload->key, error);
}

/* Writing a header */

/* Takes up to LINE_BYTES, and returns the end of the text, which has no NUL. */
static char *put_base64(char *text, const uint8_t *bytes, size_t size)
{
	uint8_t padded[LINE_LENGTH + 1];

	EVP_EncodeBlock(padded, bytes, (int)size);
	return mempcpy(text, padded, (size * 4 + 2) / 3);
}

static bool make_stanza(const struct age_identity *recipient, const uint8_t file_key[FILE_KEY_SIZE],
			struct stanza *stanza, struct error *error)
{
	const struct age_chunks plain = { .bytes = file_key, .size = FILE_KEY_SIZE };
	struct age_identity ephemeral;
	struct age_payload wrapping;

	if (!age_identity_generate(&ephemeral, error))
		return false;
	memcpy(stanza->share, ephemeral.public, AGE_KEY_SIZE);
	return derive_wrapping(ephemeral.secret, recipient->public, stanza, recipient, &wrapping, error) &&
	       age_seal(&wrapping, plain, stanza->wrapped_key, error);
}

bool age_write_header(const struct age_identity *identity, const char *name, uint8_t *header,
		      struct age_payload *payload, struct error *error)
{
	const size_t nonce_offset =
		(name ? AGE_NAMED_HEADER_SIZE : AGE_USUAL_HEADER_SIZE) - PAYLOAD_NONCE_SIZE;
	uint8_t file_key[FILE_KEY_SIZE], mac[DIGEST_SIZE];
	char *at = (char *)header;
	struct stanza stanza;

	if (RAND_priv_bytes(file_key, sizeof(file_key)) != 1 ||
	    RAND_bytes(header + nonce_offset, PAYLOAD_NONCE_SIZE) != 1)
		return fail(error, ERROR_FAILED, "cannot encrypt: OpenSSL has no random numbers");
	if (!make_stanza(identity, file_key, &stanza, error))
		return false;
	at = stpcpy(at, VERSION_LINE "\n" STANZA_START "X25519 ");
	at = stpcpy(put_base64(at, stanza.share, sizeof(stanza.share)), "\n");
	at = stpcpy(put_base64(at, stanza.wrapped_key, sizeof(stanza.wrapped_key)), "\n");
	payload->is_named = name != NULL;
	if (name) {
		if (!digest_of(name, strlen(name), payload->name_digest, error))
			return false;
		at = stpcpy(at, STANZA_START NAME_TYPE "\n");
		at = stpcpy(put_base64(at, payload->name_digest, DIGEST_SIZE), "\n");
	}
	at = stpcpy(at, MAC_START);
	if (!compute_mac(file_key, header, (size_t)(at - (char *)header), mac, error))
		return false;
	*put_base64(stpcpy(at, " "), mac, sizeof(mac)) = '\n';
	return derive_payload(file_key, header, nonce_offset, payload, error);
}

/* Reading a header */

/* A piece of the header. It ends in no NUL, and may hold one. */
struct text {
	const char *at;
	size_t length;
};

/* No more than these fit within the limit, since each takes 98 bytes. */
#define MOST_STANZAS (AGE_HEADER_LIMIT / 98)

struct parsed_header {
	struct stanza stanzas[MOST_STANZAS]; /* Those of other types are passed over. */
	size_t stanza_count;
	bool is_named;
	uint8_t name_digest[DIGEST_SIZE];
	uint8_t mac[DIGEST_SIZE];
	size_t covered_size; /* What the MAC covers. */
	size_t nonce_offset;
};

static bool is_text(struct text text, const char *wanted)
{
	return text.length == strlen(wanted) && memcmp(text.at, wanted, text.length) == 0;
}

/* Takes `prefix` off the text, if it starts so. */
static bool take_prefix(struct text *text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (text->length < length || memcmp(text->at, prefix, length) != 0)
		return false;
	*text = (struct text){ text->at + length, text->length - length };
	return true;
}

/* Takes all up to the first `separator` off the text, and that too. False if there is none. */
static bool take_until(struct text *text, char separator, struct text *taken)
{
	const char *end = memchr(text->at, separator, text->length);

	if (!end)
		return false;
	*taken = (struct text){ text->at, (size_t)(end - text->at) };
	*text = (struct text){ end + 1, text->length - taken->length - 1 };
	return true;
}

/* Accepts only the one way in which the bytes would be written, and at most a full line. */
static bool decode_base64(struct text text, uint8_t bytes[LINE_BYTES], size_t *size)
{
	uint8_t padded[LINE_LENGTH];
	char again[LINE_LENGTH];

	if (text.length > LINE_LENGTH || text.length % 4 == 1)
		return false;
	memset(padded, 'A', sizeof(padded));
	memcpy(padded, text.at, text.length);
	if (EVP_DecodeBlock(bytes, padded, sizeof(padded)) != LINE_BYTES)
		return false;
	*size = text.length * 3 / 4;
	put_base64(again, bytes, *size);
	return memcmp(again, text.at, text.length) == 0;
}

/* A share, a wrapped key, a digest and a MAC are all of one size. */
static bool decode_key(struct text text, uint8_t key[AGE_KEY_SIZE])
{
	uint8_t bytes[LINE_BYTES];
	size_t size;

	if (!decode_base64(text, bytes, &size) || size != AGE_KEY_SIZE)
		return false;
	memcpy(key, bytes, size);
	return true;
}

/* Arguments are words of visible ASCII with one space between them. There is at least one, the type. */
static bool are_arguments(struct text line)
{
	char previous = ' ';

	for (size_t i = 0; i < line.length; previous = line.at[i++]) {
		bool is_visible = line.at[i] > ' ' && line.at[i] <= '~';

		if (!is_visible && (line.at[i] != ' ' || previous == ' '))
			return false;
	}
	return previous != ' ';
}

/* A body ends with its first line that is not full, which may be empty. */
static bool skip_body(struct text *rest)
{
	uint8_t bytes[LINE_BYTES];
	size_t size = LINE_BYTES;
	struct text line;

	while (size == LINE_BYTES)
		if (!take_until(rest, '\n', &line) || !decode_base64(line, bytes, &size))
			return false;
	return true;
}

static bool parse_stanza(struct text arguments, struct text *rest, struct parsed_header *header)
{
	struct text type = arguments, body;

	if (!are_arguments(arguments))
		return false;
	take_until(&arguments, ' ', &type);

	/* A passphrase's stanza must stand alone, so a file that has one is never for an identity. */
	if (is_text(type, "scrypt"))
		return false;
	if (is_text(type, NAME_TYPE)) {
		header->is_named = true;
		return take_until(rest, '\n', &body) && decode_key(body, header->name_digest);
	}
	if (!is_text(type, "X25519"))
		return skip_body(rest);
	if (header->stanza_count == MOST_STANZAS || !take_until(rest, '\n', &body))
		return false;

	struct stanza *stanza = &header->stanzas[header->stanza_count++];

	return decode_key(arguments, stanza->share) && decode_key(body, stanza->wrapped_key);
}

static bool parse_header(const uint8_t *bytes, size_t size, struct parsed_header *header)
{
	const char *start = (const char *)bytes;
	struct text rest = { start, least(size, AGE_HEADER_LIMIT) }, line;

	if (!take_prefix(&rest, VERSION_LINE "\n") || !take_prefix(&rest, STANZA_START))
		return false;
	do {
		if (!take_until(&rest, '\n', &line) || !parse_stanza(line, &rest, header))
			return false;
	} while (take_prefix(&rest, STANZA_START));
	if (!take_prefix(&rest, MAC_START))
		return false;
	header->covered_size = (size_t)(rest.at - start);
	if (!take_prefix(&rest, " ") || !take_until(&rest, '\n', &line) || !decode_key(line, header->mac))
		return false;
	header->nonce_offset = (size_t)(rest.at - start);
	return rest.length >= PAYLOAD_NONCE_SIZE;
}

/* A stanza does not say whom it is for, so each is tried with each identity. */
static bool unwrap_file_key(const struct age_identities *identities, const struct parsed_header *header,
			    uint8_t file_key[FILE_KEY_SIZE], struct error *error)
{
	for (size_t i = 0; i < identities->count * header->stanza_count; i++) {
		const struct age_identity *identity = &identities->items[i / header->stanza_count];
		const struct stanza *stanza = &header->stanzas[i % header->stanza_count];
		const struct age_chunks sealed = { .bytes = stanza->wrapped_key, .size = WRAPPED_KEY_SIZE };
		struct age_payload wrapping;

		if (!derive_wrapping(identity->secret, stanza->share, stanza, identity, &wrapping, error))
			return false;
		if (age_open(&wrapping, sealed, file_key, error))
			return true;
		if (error->kind != ERROR_CORRUPT)
			return false;
	}
	return fail(error, ERROR_UNUSABLE, "it is encrypted for another identity");
}

bool age_starts(const uint8_t *bytes, size_t size)
{
	return take_prefix(&(struct text){ (const char *)bytes, size }, VERSION_PREFIX);
}

bool age_read_header(const struct age_identities *identities, const uint8_t *bytes, size_t size,
		     struct age_payload *payload, struct error *error)
{
	uint8_t file_key[FILE_KEY_SIZE], mac[DIGEST_SIZE];
	struct parsed_header header = { 0 };

	if (!parse_header(bytes, size, &header))
		return fail_damaged(error, "its age header is malformed, cut short, over 16 KiB, or for a "
					   "passphrase");
	if (!unwrap_file_key(identities, &header, file_key, error))
		return false;
	if (!compute_mac(file_key, bytes, header.covered_size, mac, error))
		return false;
	if (CRYPTO_memcmp(mac, header.mac, sizeof(mac)) != 0)
		return fail_damaged(error, "its age header was altered");
	payload->is_named = header.is_named;
	memcpy(payload->name_digest, header.name_digest, DIGEST_SIZE);
	return derive_payload(file_key, bytes, header.nonce_offset, payload, error);
}

bool age_may_be_named(const struct age_payload *payload, const char *name)
{
	return !payload->is_named || digest_matches(name, strlen(name), payload->name_digest);
}
