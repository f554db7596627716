#include "store/gcs/assertion.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "store/identity/service.h"

/* In seconds. Google allows an hour, and refuses a token from the future, as a fast clock would make it. */
#define LIFE 3600
#define BACKDATING 30

/* Of a key of 16,384 bits. */
#define LARGEST_SIGNATURE 2048

/* Appends one of the token's three parts, in base64 for URLs and without padding. */
static void add_part(struct buffer *token, const void *data, size_t size)
{
	AUTO_FREE char *text = memory_new(size / 3 * 4 + 5, 1);

	EVP_EncodeBlock((uint8_t *)text, data, (int)size);
	for (char *at = text; (at = strpbrk(at, "+/"));)
		*at = *at == '+' ? '-' : '_';
	buffer_printf(token, "%s%.*s", token->size ? "." : "", (int)strcspn(text, "="), text);
}

/* Takes `object` over. */
static void add_json(struct buffer *token, json_t *object)
{
	AUTO_FREE char *text = service_dump_json(object);

	add_part(token, text, strlen(text));
}

static EVP_PKEY *read_key(const char *pem, struct error *error)
{
	char no_password[] = ""; /* Or OpenSSL would ask the terminal for one. */
	BIO *input = BIO_new_mem_buf(pem, -1);
	EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_password) : NULL;

	BIO_free(input);
	if (key && EVP_PKEY_is_a(key, "RSA"))
		return key;
	EVP_PKEY_free(key);
	ERR_clear_error();
	error_set(error, ERROR_FAILED, "its private_key is not an RSA key in PEM%s",
		  strchr(pem, '\n') ? "" : ": the line breaks are lost, or escaped twice");
	return NULL;
}

static bool add_signature(struct buffer *token, EVP_PKEY *key, struct error *error)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t signature[LARGEST_SIGNATURE];
	size_t size = sizeof(signature);
	bool is_signed = context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
			 EVP_DigestSign(context, signature, &size, token->data, token->size) == 1;

	EVP_MD_CTX_free(context);
	if (!is_signed)
		return fail(error, ERROR_FAILED, "cannot sign with its private_key");
	add_part(token, signature, size);
	return true;
}

static json_t *make_header(const json_t *account)
{
	return json_pack("{s:s, s:s, s:s*}", "alg", "RS256", "typ", "JWT", "kid",
			 service_json_text(account, "private_key_id"));
}

static json_t *make_claims(const json_t *account, const char *audience, const char *scope)
{
	json_int_t issued = clock_wall() / SECOND - BACKDATING;

	return json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss", service_json_text(account, "client_email"),
			 "aud", audience, "scope", scope, "iat", issued, "exp", issued + LIFE);
}

bool gcs_sign_assertion(const json_t *account, const char *audience, const char *scope, struct buffer *token,
			struct error *error)
{
	add_json(token, make_header(account));
	add_json(token, make_claims(account, audience, scope));

	EVP_PKEY *key = read_key(service_json_text(account, "private_key"), error);
	bool ok = key && add_signature(token, key, error);

	EVP_PKEY_free(key);
	return ok;
}
