#include "cachepipe/archive/frame.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/name.h"

/* Stock tars refuse a larger window. zstd shrinks it to the size of each frame. */
#define WINDOW_LOG 27

/* An odd number of runs does not fall in with the size of a block. */
#define SAMPLE_RUNS ((size_t)509)
#define SAMPLE_RUN_SIZE 64

static bool is_piece(const struct frame *frame)
{
	return frame->kind == FRAME_FIRST_PIECE || frame->kind == FRAME_NEXT_PIECE;
}

void frame_free(struct frame *frame)
{
	buffer_free(&frame->first_name);
	buffer_free(&frame->last_name);
	buffer_free(&frame->descriptor);
	buffer_free(&frame->packed);
	free(frame->piece.extents.items);
	*frame = (struct frame){ 0 };
}

uint64_t frame_piece_size(const struct frame *frame)
{
	uint64_t size = 0;

	for (size_t i = 0; i < frame->piece.extents.count; i++)
		size += frame->piece.extents.items[i].size;
	return size;
}

static void encode_piece(struct wire_out *out, const struct frame_piece *piece)
{
	wire_put_u64(out, piece->file_size);
	wire_put_u64(out, piece->data_total);
	wire_put_u64(out, piece->data_before);
	wire_put_u32(out, piece->data_start);
	wire_put_u32(out, (uint32_t)piece->extents.count);
	for (size_t i = 0; i < piece->extents.count; i++) {
		wire_put_u64(out, piece->extents.items[i].offset);
		wire_put_u64(out, piece->extents.items[i].size);
	}
}

bool frame_encode(struct frame *frame, struct error *error)
{
	struct wire_out out = { .buffer = &frame->descriptor };

	frame->descriptor.size = 0;

	size_t start = section_begin(&out, SECTION_DESCRIPTOR);

	wire_put_u64(&out, frame->sequence);
	wire_put_u32(&out, frame->kind);
	wire_put_u64(&out, frame->first_entry);
	wire_put_u32(&out, frame->entries);
	wire_put_u64(&out, frame->content_bytes);
	wire_put_u32(&out, frame->tar_size);
	wire_put_u32(&out, frame->packed_size);
	wire_put_bytes(&out, frame->digest, DIGEST_SIZE);
	wire_put_string(&out, buffer_text(&frame->first_name));
	wire_put_string(&out, buffer_text(&frame->last_name));
	if (is_piece(frame))
		encode_piece(&out, &frame->piece);
	return section_end(&out, start, error);
}

static void decode_name(struct wire_in *in, struct buffer *name)
{
	const char *text = wire_get_string(in);

	name->size = 0;
	buffer_add(name, text, strlen(text));
}

static void decode_piece(struct wire_in *in, struct frame_piece *piece)
{
	piece->file_size = wire_get_u64(in);
	piece->data_total = wire_get_u64(in);
	piece->data_before = wire_get_u64(in);
	piece->data_start = wire_get_u32(in);
	for (size_t count = wire_get_count(in, 16); count > 0; count--) {
		struct extent extent;

		extent.offset = wire_get_u64(in);
		extent.size = wire_get_u64(in);
		if (array_grow(&piece->extents))
			piece->extents.items[piece->extents.count++] = extent;
		else
			in->out_of_memory = true;
	}
}

static bool piece_is_sound(const struct frame *frame)
{
	const struct frame_piece *piece = &frame->piece;
	uint64_t end = 0;

	if (piece->file_size > INT64_MAX || piece->data_total > piece->file_size ||
	    piece->data_before > piece->data_total)
		return false;
	for (size_t i = 0; i < piece->extents.count; i++) {
		const struct extent *extent = &piece->extents.items[i];

		if (extent->offset < end || extent->offset > piece->file_size || extent->size == 0 ||
		    extent->size > piece->file_size - extent->offset)
			return false;
		end = extent->offset + extent->size;
	}

	uint64_t size = frame_piece_size(frame), left = piece->data_total - piece->data_before;
	uint64_t padding = size == left ? tar_padding(piece->data_total) : 0;

	return size <= left && piece->data_start + size + padding == frame->tar_size &&
	       strcmp(buffer_text(&frame->first_name), buffer_text(&frame->last_name)) == 0;
}

static bool is_sound(const struct frame *frame)
{
	const struct frame_piece *piece = &frame->piece;

	switch (frame->kind) {
	case FRAME_ENTRIES:
		return frame->entries > 0 && frame->entries <= frame->tar_size / TAR_BLOCK &&
		       frame->content_bytes <= frame->tar_size &&
		       name_compare(buffer_text(&frame->first_name), buffer_text(&frame->last_name)) <= 0;
	case FRAME_FIRST_PIECE:
		return frame->entries == 1 && frame->content_bytes == piece->file_size &&
		       piece->data_before == 0 && piece_is_sound(frame);
	case FRAME_NEXT_PIECE:
		return frame->entries == 0 && frame->content_bytes == 0 && piece->data_start == 0 &&
		       piece->extents.count > 0 && piece_is_sound(frame);
	case FRAME_END:
		return frame->entries == 0 && frame->content_bytes == 0 && frame->tar_size == TAR_END_SIZE;
	}
	return false;
}

bool frame_decode(struct frame *frame, uint32_t frame_size, struct error *error)
{
	struct wire_in in;

	if (!section_open(&frame->descriptor, SECTION_DESCRIPTOR, &in, error))
		return false;
	frame->sequence = wire_get_u64(&in);
	frame->kind = (enum frame_kind)wire_get_u32(&in);
	frame->first_entry = wire_get_u64(&in);
	frame->entries = wire_get_u32(&in);
	frame->content_bytes = wire_get_u64(&in);
	frame->tar_size = wire_get_u32(&in);
	frame->packed_size = wire_get_u32(&in);
	wire_get_bytes(&in, frame->digest, DIGEST_SIZE);
	decode_name(&in, &frame->first_name);
	decode_name(&in, &frame->last_name);
	frame->piece.extents.count = 0;
	if (is_piece(frame))
		decode_piece(&in, &frame->piece);
	if (!wire_check(&in, "the descriptor of a frame", error))
		return false;
	if (frame->tar_size > frame_size + FRAME_SLACK ||
	    frame->packed_size > (size_t)frame->tar_size + frame->tar_size / 128 + KIB)
		return fail_damaged(error, "frame %" PRIu64 " is larger than the limit that the header sets",
				    frame->sequence);
	return is_sound(frame) ||
	       fail_damaged(error, "frame %" PRIu64 " contradicts itself", frame->sequence);
}

static bool set(ZSTD_CCtx *compressor, ZSTD_cParameter parameter, int value)
{
	return !ZSTD_isError(ZSTD_CCtx_setParameter(compressor, parameter, value));
}

/*
 * At the default level zstd's two tables take 768 KiB, and spill out of many a core's cache. A quarter of the
 * one for short matches saves up to a tenth of the time, for about 1% in size. Halving the other too is
 * faster still, but costs 6% on some text, so only --level auto does that.
 */
static bool tune(ZSTD_CCtx *compressor, int level, enum frame_tuning tuning)
{
	switch (tuning) {
	case FRAME_USUAL:
		return level != ZSTD_CLEVEL_DEFAULT || set(compressor, ZSTD_c_chainLog, 14);
	case FRAME_LIGHT:
		return set(compressor, ZSTD_c_chainLog, 14) && set(compressor, ZSTD_c_hashLog, 16);
	case FRAME_FAR:
		return set(compressor, ZSTD_c_enableLongDistanceMatching, 1);
	case FRAME_REPEATS_ONLY:
		/* A negative level codes no literals. Its own table would forget repeats that level 3 finds.
		 */
		return set(compressor, ZSTD_c_compressionLevel, -1) && set(compressor, ZSTD_c_hashLog, 16);
	}
	return false;
}

ZSTD_CCtx *frame_compressor(int level, enum frame_tuning tuning, struct error *error)
{
	ZSTD_CCtx *compressor = ZSTD_createCCtx();

	if (compressor && set(compressor, ZSTD_c_compressionLevel, level) &&
	    set(compressor, ZSTD_c_windowLog, WINDOW_LOG) && tune(compressor, level, tuning))
		return compressor;
	ZSTD_freeCCtx(compressor);
	(void)fail_memory(error);
	return NULL;
}

/* Two random bytes are equal one time in 256. The margin lets through data that would shrink by 2% at most.
 */
bool frame_looks_random(const struct buffer *data)
{
	const uint64_t sampled = SAMPLE_RUNS * SAMPLE_RUN_SIZE, expected = sampled * (sampled - 1) / 256;
	const uint64_t most_pairs = expected + expected / 64;
	uint64_t counts[256] = { 0 }, equal_pairs = 0;

	if (data->size < sampled)
		return false;
	for (size_t run = 0; run < SAMPLE_RUNS && equal_pairs <= most_pairs; run++)
		for (size_t i = 0; i < SAMPLE_RUN_SIZE; i++)
			equal_pairs += 2 * counts[data->data[data->size / SAMPLE_RUNS * run + i]]++;
	return equal_pairs <= most_pairs;
}

bool frame_is_slow(int level)
{
	return level > ZSTD_CLEVEL_DEFAULT;
}

static size_t compress_in_slices(ZSTD_CCtx *compressor, struct buffer *packed, const struct buffer *tar,
				 const struct cancel *cancel)
{
	ZSTD_outBuffer out = { .dst = packed->data, .size = packed->capacity };
	ZSTD_inBuffer in = { .src = tar->data };
	size_t result = ZSTD_CCtx_setPledgedSrcSize(compressor, tar->size);

	while (!ZSTD_isError(result) && (in.pos < tar->size || result > 0) && !cancel_raised(cancel)) {
		in.size = tar->size - in.pos < ZSTD_BLOCKSIZE_MAX ? tar->size : in.pos + ZSTD_BLOCKSIZE_MAX;
		result = ZSTD_compressStream2(compressor, &out, &in,
					      in.size < tar->size ? ZSTD_e_continue : ZSTD_e_end);
	}
	return ZSTD_isError(result) ? result : out.pos;
}

bool frame_pack(struct frame *frame, ZSTD_CCtx *compressor, const struct buffer *tar,
		const struct cancel *cancel, struct error *error)
{
	struct buffer *packed = &frame->packed;

	if (!buffer_renew(packed, ZSTD_compressBound(tar->size)))
		return fail_memory(error);

	size_t size =
		cancel ? compress_in_slices(compressor, packed, tar, cancel)
		       : ZSTD_compress2(compressor, packed->data, packed->capacity, tar->data, tar->size);

	if (cancel && !cancel_check(cancel, error))
		return false;
	if (ZSTD_isError(size))
		return fail(error, ERROR_FAILED, "cannot compress: %s", ZSTD_getErrorName(size));
	packed->size = size;
	frame->tar_size = (uint32_t)tar->size;
	frame->packed_size = (uint32_t)size;
	return digest_of(packed->data, size, frame->digest, error);
}

bool frame_unpack(const struct frame *frame, ZSTD_DCtx *decompressor, struct buffer *tar, struct error *error)
{
	const struct buffer *packed = &frame->packed;
	uint8_t digest[DIGEST_SIZE];

	if (!digest_of(packed->data, packed->size, digest, error))
		return false;
	if (memcmp(digest, frame->digest, DIGEST_SIZE) != 0)
		return fail_damaged(error, "frame %" PRIu64 " fails its SHA-256", frame->sequence);
	if (!buffer_renew(tar, frame->tar_size))
		return fail_memory(error);

	size_t size =
		ZSTD_decompressDCtx(decompressor, tar->data, frame->tar_size, packed->data, packed->size);

	if (size != frame->tar_size)
		return fail_damaged(error, "frame %" PRIu64 " does not decompress: %s", frame->sequence,
				    ZSTD_isError(size) ? ZSTD_getErrorName(size) : "it is too short");
	tar->size = size;
	return true;
}
