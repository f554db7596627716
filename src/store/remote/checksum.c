#include "store/remote/checksum.h"

#include <endian.h>
#include <openssl/evp.h>
#include <zlib.h>

#include "cachepipe/base/digest.h"

/* Stays in the processor's cache between being copied and being summed. */
#define STEP (32 * KIB)

/* Adds all of `source` to `md5`, or if that is NULL to `crc`. */
static bool sum(const struct transport_source *source, EVP_MD_CTX *md5, uLong *crc, struct error *error)
{
	uint8_t data[STEP];
	size_t got = 1;

	for (uint64_t offset = 0; offset < source->size && got > 0; offset += got) {
		if (!source->read(source->context, offset, data, sizeof(data), &got, error))
			return false;
		if (!md5)
			*crc = crc32(*crc, data, (uInt)got);
		else if (!EVP_DigestUpdate(md5, data, got))
			return fail(error, ERROR_FAILED, "cannot compute MD5");
	}
	return true;
}

static void spell(const void *bytes, size_t size, struct checksum *checksum)
{
	EVP_EncodeBlock((unsigned char *)checksum->base64, bytes, (int)size);
	digest_hex(bytes, size, checksum->hex);
}

static bool crc32_of(const struct transport_source *source, struct checksum *checksum, struct error *error)
{
	uLong crc = 0;

	if (!sum(source, NULL, &crc, error))
		return false;

	uint32_t big_endian = htobe32((uint32_t)crc);

	spell(&big_endian, sizeof(big_endian), checksum);
	return true;
}

static bool md5_of(const struct transport_source *source, struct checksum *checksum, struct error *error)
{
	EVP_MD_CTX *md5 = EVP_MD_CTX_new();
	uint8_t digest[EVP_MAX_MD_SIZE];
	unsigned size;
	bool ok = md5 || fail_memory(error);

	/* OpenSSL has no MD5 on a machine in FIPS mode. */
	if (ok && EVP_DigestInit_ex(md5, EVP_md5(), NULL)) {
		ok = sum(source, md5, NULL, error);
		if (ok && EVP_DigestFinal_ex(md5, digest, &size))
			spell(digest, size, checksum);
	}
	EVP_MD_CTX_free(md5);
	return ok;
}

bool checksum_of(const struct transport_source *source, enum checksum_kind kind, struct checksum *checksum,
		 struct error *error)
{
	*checksum = (struct checksum){ 0 };
	if (kind == CHECKSUM_NONE)
		return true;
	return kind == CHECKSUM_CRC32 ? crc32_of(source, checksum, error) : md5_of(source, checksum, error);
}
