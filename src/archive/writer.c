#include "cachepipe/archive/writer.h"

#include <string.h>

#include "cachepipe/archive/tar/tar.h"

static bool put(struct emit *emit, const struct buffer *bytes, struct error *error)
{
	emit->offset += bytes->size;
	return emit->out.write(emit->out.context, bytes->data, bytes->size, error);
}

bool emit_header(struct emit *emit, const struct header *header, struct error *error)
{
	struct buffer bytes = { 0 };
	bool ok = header_encode(header, &bytes, error) && put(emit, &bytes, error);

	if (ok)
		memcpy(emit->header_checksum, section_checksum(&bytes), DIGEST_SIZE);
	buffer_free(&bytes);
	return ok;
}

bool emit_frame(struct emit *emit, struct frame *frame, struct error *error)
{
	frame->sequence = emit->frames++;
	frame->first_entry = emit->entries;
	emit->entries += frame->entries;
	return frame_encode(frame, error) &&
	       index_record_encode(frame, emit->offset, &emit->records, error) &&
	       put(emit, &frame->descriptor, error) && put(emit, &frame->packed, error);
}

static bool emit_end_marker(struct emit *emit, struct error *error)
{
	uint8_t zeros[TAR_END_SIZE] = { 0 };
	const struct buffer tar = { .data = zeros, .size = sizeof(zeros) };
	struct frame frame = { .kind = FRAME_END };
	ZSTD_CCtx *compressor = frame_compressor(1, false, error);
	bool ok = compressor && frame_pack(&frame, compressor, &tar, NULL, error) &&
		  emit_frame(emit, &frame, error);

	ZSTD_freeCCtx(compressor);
	frame_free(&frame);
	return ok;
}

bool emit_end(struct emit *emit, const struct census *census, struct error *error)
{
	struct buffer bytes = { 0 };
	bool ok = emit_end_marker(emit, error) &&
		  index_encode(&emit->records, emit->frames, census, emit->header_checksum, emit->offset,
			       &bytes, error) &&
		  put(emit, &bytes, error);

	buffer_free(&bytes);
	return ok;
}

void emit_free(struct emit *emit)
{
	buffer_free(&emit->records);
}
