#include "cachepipe/archive/writer.h"

#include <string.h>

#include "cachepipe/archive/tar/tar.h"

static bool put(struct writer *writer, const struct buffer *bytes, struct error *error)
{
	writer->offset += bytes->size;
	return writer->out.write(writer->out.context, bytes->data, bytes->size, error);
}

bool writer_header(struct writer *writer, const struct header *header, struct error *error)
{
	struct buffer bytes = { 0 };
	bool ok = header_encode(header, &bytes, error) && put(writer, &bytes, error);

	if (ok)
		memcpy(writer->header_checksum, section_checksum(&bytes), DIGEST_SIZE);
	buffer_free(&bytes);
	return ok;
}

bool writer_frame(struct writer *writer, struct frame *frame, struct error *error)
{
	frame->sequence = writer->frames++;
	frame->first_entry = writer->entries;
	writer->entries += frame->entries;
	return frame_encode(frame, error) &&
	       index_record_encode(frame, writer->offset, &writer->records, error) &&
	       put(writer, &frame->descriptor, error) && put(writer, &frame->packed, error);
}

static bool writer_end_marker(struct writer *writer, struct error *error)
{
	uint8_t zeros[TAR_END_SIZE] = { 0 };
	const struct buffer tar = { .data = zeros, .size = sizeof(zeros) };
	struct frame frame = { .kind = FRAME_END };
	ZSTD_CCtx *compressor = frame_compressor(1, false, error);
	bool ok = compressor && frame_pack(&frame, compressor, &tar, NULL, error) &&
		  writer_frame(writer, &frame, error);

	ZSTD_freeCCtx(compressor);
	frame_free(&frame);
	return ok;
}

bool writer_end(struct writer *writer, const struct stats *stats, struct error *error)
{
	struct buffer bytes = { 0 };
	bool ok = writer_end_marker(writer, error) &&
		  index_encode(&writer->records, writer->frames, stats, writer->header_checksum,
			       writer->offset, &bytes, error) &&
		  put(writer, &bytes, error);

	buffer_free(&bytes);
	return ok;
}

void writer_free(struct writer *writer)
{
	buffer_free(&writer->records);
}
