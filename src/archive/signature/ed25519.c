#include "cachepipe/archive/signature/ed25519.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/text/textfile.h"

#define MAKE_A_KEY "(make one with: openssl genpkey -algorithm ed25519)"

struct private_key {
	EVP_PKEY *pair;
	struct public_key public;
};

/* What stands between one BEGIN line and its END line. */
struct block {
	char *label; /* Such as "PUBLIC KEY". */
	char *headers;
	unsigned char *der;
	long size;
};

/* Takes the key out of a block, into `context`. */
typedef bool block_reader(void *context, const struct block *block, struct error *error);

/* OpenSSL keeps its errors in a queue for each thread, where libcurl would take them for its own. */
static bool fail_in_openssl(struct error *error, const char *action)
{
	ERR_clear_error();
	return fail(error, ERROR_FAILED, "cannot %s: OpenSSL is out of memory, or lacks Ed25519", action);
}

/* OpenSSL wants each line to start in the first column, where a YAML file or a web form may not leave it. */
static bool write_trimmed_lines(BIO *pem, char *text)
{
	char *rest;

	for (char *line = strtok_r(textfile_start(text), "\r\n", &rest); line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		line = textfile_trim(line);
		if (*line && (BIO_puts(pem, line) <= 0 || BIO_puts(pem, "\n") <= 0))
			return false;
	}
	return true;
}

static BIO *open_pem(const char *text)
{
	BIO *pem = BIO_new(BIO_s_secmem());
	char *copy = OPENSSL_strdup(text);
	bool ok = pem && copy && write_trimmed_lines(pem, copy);

	OPENSSL_clear_free(copy, strlen(text));
	if (ok)
		return pem;
	BIO_free(pem);
	return NULL;
}

static bool read_block(BIO *pem, block_reader *read, void *context, struct error *error)
{
	struct block block = { 0 };

	if (!PEM_read_bio(pem, &block.label, &block.headers, &block.der, &block.size))
		return fail(error, ERROR_USAGE, "holds PEM that is cut short or has lost its line breaks");

	bool ok = read(context, &block, error);

	OPENSSL_free(block.label);
	OPENSSL_free(block.headers);
	OPENSSL_clear_free(block.der, (size_t)block.size);
	return ok;
}

static size_t count_blocks(const char *text)
{
	size_t count = 0;

	for (; (text = strstr(text, "-----BEGIN ")); text++)
		count++;
	return count;
}

/* Counting the blocks first means that one which OpenSSL would pass over in silence is an error. */
static bool read_blocks(const char *text, block_reader *read, void *context, struct error *error)
{
	size_t count = count_blocks(text);

	if (strstr(text, "ssh-ed25519 ") || strstr(text, "BEGIN OPENSSH"))
		return fail(error, ERROR_USAGE, "holds a key in SSH's format, not OpenSSL's " MAKE_A_KEY);
	if (strstr(text, "BEGIN ENCRYPTED") || strstr(text, "Proc-Type: 4,ENCRYPTED"))
		return fail(error, ERROR_USAGE,
			    "holds an encrypted key (decrypt it with: openssl pkey -in FILE)");
	if (count == 0)
		return fail(error, ERROR_USAGE,
			    "holds no key in PEM, which starts with a line '-----BEGIN ...'");

	BIO *pem = open_pem(text);
	bool ok = pem || fail_memory(error);

	for (size_t i = 0; ok && i < count; i++)
		ok = read_block(pem, read, context, error);
	BIO_free(pem);
	ERR_clear_error();
	return ok;
}

static bool take_public_part(const EVP_PKEY *parsed, struct public_key *key, struct error *error)
{
	size_t size = sizeof(key->bytes);

	if (!parsed)
		return fail(error, ERROR_USAGE, "holds a damaged key");
	if (!EVP_PKEY_is_a(parsed, "ED25519")) {
		const char *kind = EVP_PKEY_get0_type_name(parsed);

		return fail(error, ERROR_USAGE, "holds a key for %s, not Ed25519 " MAKE_A_KEY,
			    kind ? kind : "another algorithm");
	}
	return EVP_PKEY_get_raw_public_key(parsed, key->bytes, &size) == 1 ||
	       fail_in_openssl(error, "read a key");
}

static bool read_private_block(void *context, const struct block *block, struct error *error)
{
	struct private_key *key = context;
	const unsigned char *der = block->der;

	if (strstr(block->label, "PUBLIC KEY"))
		return fail(error, ERROR_USAGE, "holds a public key, and signing needs the private one");
	if (!strstr(block->label, "PRIVATE KEY"))
		return fail(error, ERROR_USAGE,
			    "holds something other than an Ed25519 private key " MAKE_A_KEY);
	if (key->pair)
		return fail(error, ERROR_USAGE, "holds several private keys, and only one can sign");
	key->pair = d2i_AutoPrivateKey(NULL, &der, block->size);
	return take_public_part(key->pair, &key->public, error);
}

struct private_key *ed25519_read_private(const char *text, struct error *error)
{
	struct private_key *key = memory_new(1, sizeof(*key));

	if (read_blocks(text, read_private_block, key, error))
		return key;
	ed25519_free_private(key);
	return NULL;
}

static bool read_public_block(void *context, const struct block *block, struct error *error)
{
	struct public_keys *keys = context;
	const unsigned char *der = block->der;

	if (strstr(block->label, "PRIVATE KEY"))
		return fail(error, ERROR_USAGE,
			    "holds a private key, which only a signer should have (give the public one: "
			    "openssl pkey -in FILE -pubout)");
	if (strcmp(block->label, "PUBLIC KEY") != 0)
		return fail(error, ERROR_USAGE, "holds something other than an Ed25519 public key");

	struct public_key key;
	EVP_PKEY *parsed = d2i_PUBKEY(NULL, &der, block->size);
	bool ok = take_public_part(parsed, &key, error);

	EVP_PKEY_free(parsed);
	if (ok)
		*array_add(keys) = key;
	return ok;
}

bool ed25519_read_public(const char *text, struct public_keys *keys, struct error *error)
{
	return read_blocks(text, read_public_block, keys, error);
}

void ed25519_free_private(struct private_key *key)
{
	if (key)
		EVP_PKEY_free(key->pair);
	free(key);
}

const struct public_key *ed25519_public_of(const struct private_key *key)
{
	return &key->public;
}

bool ed25519_sign(const struct private_key *key, const struct buffer *message,
		  uint8_t signature[ED25519_SIGNATURE_SIZE], struct error *error)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t size = ED25519_SIGNATURE_SIZE;
	bool ok = context && EVP_DigestSignInit(context, NULL, NULL, NULL, key->pair) == 1 &&
		  EVP_DigestSign(context, signature, &size, message->data, message->size) == 1;

	EVP_MD_CTX_free(context);
	return ok || fail_in_openssl(error, "sign");
}

bool ed25519_verify(const struct public_key *key, const struct buffer *message,
		    const uint8_t signature[ED25519_SIGNATURE_SIZE], bool *is_valid, struct error *error)
{
	EVP_PKEY *parsed =
		EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->bytes, sizeof(key->bytes));
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool ready = parsed && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, parsed) == 1;

	*is_valid = ready && EVP_DigestVerify(context, signature, ED25519_SIGNATURE_SIZE, message->data,
					      message->size) == 1;
	EVP_MD_CTX_free(context);
	EVP_PKEY_free(parsed);
	ERR_clear_error();
	return ready || fail_in_openssl(error, "check a signature");
}

bool ed25519_fingerprint(const struct public_key *key, struct fingerprint *fingerprint, struct error *error)
{
	/* The DER of every Ed25519 public key starts so; see RFC 8410. */
	static const uint8_t start[] = { 0x30, 0x2a, 0x30, 0x05, 0x06, 0x03,
					 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00 };
	uint8_t digest[DIGEST_SIZE];
	struct digester digester;

	digester_begin(&digester);
	digester_add(&digester, start, sizeof(start));
	digester_add(&digester, key->bytes, sizeof(key->bytes));
	if (!digester_end(&digester, digest, error))
		return false;
	digest_hex(digest, DIGEST_SIZE, fingerprint->text);
	return true;
}
