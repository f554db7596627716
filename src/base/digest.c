#include "cachepipe/base/digest.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

void digester_begin(struct digester *digester)
{
	/*
	 * OpenSSL 3.0 crashes later if it ran out of memory while starting up, which only this call reveals.
	 */
	digester->state = OSSL_LIB_CTX_get0_global_default() ? EVP_MD_CTX_new() : NULL;
	digester->failed = !digester->state || !EVP_DigestInit_ex(digester->state, EVP_sha256(), NULL);
}

void digester_add(struct digester *digester, const void *data, size_t size)
{
	if (!digester->failed && !EVP_DigestUpdate(digester->state, data, size))
		digester->failed = true;
}

bool digester_end(struct digester *digester, uint8_t digest[DIGEST_SIZE], struct error *error)
{
	bool ok = digester->state && !digester->failed && EVP_DigestFinal_ex(digester->state, digest, NULL);

	EVP_MD_CTX_free(digester->state);
	digester->state = NULL;
	return ok ||
	       fail(error, ERROR_FAILED, "cannot compute SHA-256: OpenSSL is out of memory or misconfigured");
}

bool digest_of(const void *data, size_t size, uint8_t digest[DIGEST_SIZE], struct error *error)
{
	struct digester digester;

	digester_begin(&digester);
	digester_add(&digester, data, size);
	return digester_end(&digester, digest, error);
}

bool digest_matches(const void *data, size_t size, const uint8_t digest[DIGEST_SIZE])
{
	uint8_t found[DIGEST_SIZE];
	struct error ignored;

	return digest_of(data, size, found, &ignored) && memcmp(found, digest, DIGEST_SIZE) == 0;
}

void digest_hex(const uint8_t *bytes, size_t size, char *hex)
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < size; i++) {
		*hex++ = digits[bytes[i] >> 4];
		*hex++ = digits[bytes[i] & 15];
	}
	*hex = '\0';
}
