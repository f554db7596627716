#include "cachepipe/archive/decoder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "cachepipe/archive/section.h"
#include "cachepipe/archive/tar/tar.h"

/* Small enough to stay in the cache between the decompressor and the tar reader. */
#define CHUNK_SIZE (256 * KIB)

/* What `zstd --long=31` writes. */
#define WINDOW_LOG_LIMIT (sizeof(size_t) > 4 ? 31 : 30)

#define GZIP_ONLY (16 + MAX_WBITS)

enum coding {
	CODING_PLAIN,
	CODING_ZSTD,
	CODING_GZIP,
};

struct decoder {
	struct stream_in in;
	enum coding coding;
	ZSTD_DCtx *zstd;
	z_stream gzip;
	bool within_frame; /* Or within a gzip member. */
	bool input_ended;
	size_t used, filled;
	uint8_t input[CHUNK_SIZE];
	uint8_t output[CHUNK_SIZE];
};

#define STARTS_WITH(head, size, magic)                                                                       \
	((size) >= sizeof(magic) - 1 && memcmp(head, magic, sizeof(magic) - 1) == 0)

static const char *looks_like(const uint8_t *head, size_t size)
{
	size_t blank = 0, text = 0;

	if (STARTS_WITH(head, size, "PK"))
		return "a zip file";
	if (STARTS_WITH(head, size, "\3757zXZ"))
		return "xz, which cachepipe does not read";
	if (STARTS_WITH(head, size, "BZh"))
		return "bzip2, which cachepipe does not read";
	if (STARTS_WITH(head, size, "\x1f\x9d"))
		return "compress (.Z), which cachepipe does not read";
	while (blank < size && isspace(head[blank]))
		blank++;
	while (text < size && (head[text] >= ' ' || isspace(head[text])))
		text++;
	if (text < size)
		return "binary data that is neither zstd, gzip nor tar";
	if (STARTS_WITH(head + blank, size - blank, "<?xml"))
		return "XML, perhaps a server's error";
	if (STARTS_WITH(head + blank, size - blank, "<"))
		return "an HTML page, perhaps a login or a proxy's error";
	return STARTS_WITH(head + blank, size - blank, "{") ? "JSON, perhaps a server's error" : "text";
}

static bool is_tar(const uint8_t *head, size_t size)
{
	const struct buffer block = { .data = (uint8_t *)head, .size = size };
	struct error error;
	struct tar_reader *reader = tar_reader_of(&block, &error);
	bool recognised = reader || error.kind != ERROR_CORRUPT;

	tar_reader_free(reader);
	return size >= TAR_BLOCK && recognised;
}

static bool sniff(const uint8_t *head, size_t size, enum coding *coding, struct error *error)
{
	bool skippable =
		size >= 4 && (head[0] & 0xf0) == 0x50 && STARTS_WITH(head + 1, size - 1, "\x2a\x4d\x18");

	if (size == 0)
		return fail(error, ERROR_CORRUPT, "not an archive: the object is empty");
	if (skippable || STARTS_WITH(head, size, "\x28\xb5\x2f\xfd"))
		*coding = CODING_ZSTD;
	else if (STARTS_WITH(head, size, "\x1f\x8b"))
		*coding = CODING_GZIP;
	else if (is_tar(head, size))
		*coding = CODING_PLAIN;
	else
		return fail(error, ERROR_CORRUPT, "not an archive: it looks like %s", looks_like(head, size));
	return true;
}

static bool start(struct decoder *decoder)
{
	if (decoder->coding == CODING_GZIP)
		return inflateInit2(&decoder->gzip, GZIP_ONLY) == Z_OK;
	if (decoder->coding == CODING_ZSTD)
		return (decoder->zstd = ZSTD_createDCtx()) &&
		       !ZSTD_isError(
			       ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT));
	return true;
}

struct decoder *decoder_new(const uint8_t *head, size_t head_size, struct stream_in in, struct error *error)
{
	enum coding coding;

	if (!sniff(head, head_size, &coding, error))
		return NULL;

	struct decoder *decoder = memory_new(1, sizeof(*decoder));

	decoder->in = in;
	decoder->coding = coding;
	if (start(decoder))
		return decoder;
	decoder_free(decoder);
	(void)fail_memory(error);
	return NULL;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	if (decoder->coding == CODING_GZIP)
		inflateEnd(&decoder->gzip);
	ZSTD_freeDCtx(decoder->zstd);
	free(decoder);
}

static size_t unused(const struct decoder *decoder)
{
	return decoder->filled - decoder->used;
}

/* Keeps enough at hand to recognise a section. */
static bool refill(struct decoder *decoder, struct error *error)
{
	size_t kept = unused(decoder), got;

	if (kept >= SECTION_PREFIX_SIZE || decoder->input_ended)
		return true;
	memmove(decoder->input, decoder->input + decoder->used, kept);
	if (!decoder->in.read(decoder->in.context, decoder->input + kept, CHUNK_SIZE - kept, &got, error))
		return false;
	decoder->used = 0;
	decoder->filled = kept + got;
	decoder->input_ended = decoder->filled < CHUNK_SIZE;
	return true;
}

static bool step_zstd(struct decoder *decoder, size_t *size, struct error *error)
{
	ZSTD_inBuffer in = { decoder->input, decoder->filled, decoder->used };
	ZSTD_outBuffer out = { decoder->output, CHUNK_SIZE, 0 };

	if (!decoder->within_frame && unused(decoder) >= SECTION_PREFIX_SIZE &&
	    section_starts(decoder->input + decoder->used))
		return fail_damaged(error, "cachepipe wrote it, but its header is gone");

	size_t status = ZSTD_decompressStream(decoder->zstd, &out, &in);

	if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation)
		return fail(error, ERROR_FAILED, "out of memory for the window of the archive's zstd stream");
	if (ZSTD_isError(status))
		return fail_damaged(error, "zstd says: %s", ZSTD_getErrorName(status));
	decoder->within_frame = status != 0;
	decoder->used = in.pos;
	*size = out.pos;
	return true;
}

/* libarchive's own gzip filter does not check the CRC. */
static bool step_gzip(struct decoder *decoder, size_t *size, struct error *error)
{
	z_stream *gzip = &decoder->gzip;

	/* A tar that writes to a pipe pads the compressed stream with zeros. */
	if (!decoder->within_frame && decoder->input[decoder->used] == 0) {
		decoder->used++;
		return true;
	}
	gzip->next_in = decoder->input + decoder->used;
	gzip->avail_in = (uInt)unused(decoder);
	gzip->next_out = decoder->output;
	gzip->avail_out = CHUNK_SIZE;

	int status = inflate(gzip, Z_NO_FLUSH);

	if (status == Z_MEM_ERROR)
		return fail_memory(error);
	if (status != Z_OK && status != Z_BUF_ERROR && (status != Z_STREAM_END || inflateReset(gzip) != Z_OK))
		return fail_damaged(error, "gzip says: %s", gzip->msg ? gzip->msg : "invalid data");
	decoder->within_frame = status != Z_STREAM_END;
	decoder->used = decoder->filled - gzip->avail_in;
	*size = CHUNK_SIZE - gzip->avail_out;
	return true;
}

bool decoder_read(struct decoder *decoder, const void **data, size_t *size, struct error *error)
{
	*data = decoder->output;
	for (*size = 0; *size == 0;) {
		if (!refill(decoder, error))
			return false;

		bool starved = unused(decoder) == 0;

		if (starved && !decoder->within_frame)
			return true;
		if (decoder->coding == CODING_PLAIN) {
			*data = decoder->input + decoder->used;
			*size = unused(decoder);
			decoder->used = decoder->filled;
		} else if (!(decoder->coding == CODING_ZSTD ? step_zstd : step_gzip)(decoder, size, error)) {
			return false;
		}
		if (starved && *size == 0 && decoder->within_frame)
			return fail_damaged(error, "it is cut short");
	}
	return true;
}
