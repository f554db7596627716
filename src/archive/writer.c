#include "cachepipe/archive/writer.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/number.h"

/* Well within the limit of an optional section, and little to hold twice. */
#define ATTACHMENT_SECTION_SIZE (4 * MIB)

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

static bool put_attachment_section(struct writer *writer, const char *tag, const void *data, size_t size,
				   struct buffer *section, struct error *error)
{
	struct wire_out wire = { .buffer = section };

	section->size = 0;
	section_begin_optional(&wire, tag);
	wire_put_bytes(&wire, data, size);
	if (!section_end(&wire, 0, error))
		return false;
	if (!attachment_records_add(&writer->attachments, section, writer->offset))
		return fail_memory(error);
	return put(writer, section, error);
}

bool writer_attach(struct writer *writer, const char *tag, const void *data, size_t size, struct error *error)
{
	struct buffer section = { 0 };
	bool ok = put_attachment_section(writer, tag, data, least(size, ATTACHMENT_SECTION_SIZE), &section,
					 error);

	for (size_t done = ATTACHMENT_SECTION_SIZE; ok && done < size; done += ATTACHMENT_SECTION_SIZE)
		ok = put_attachment_section(writer, tag, (const uint8_t *)data + done,
					    least(size - done, ATTACHMENT_SECTION_SIZE), &section, error);
	buffer_free(&section);
	return ok;
}

static bool put_end_marker(struct writer *writer, struct error *error)
{
	uint8_t zeros[TAR_END_SIZE] = { 0 };
	const struct buffer tar = { .data = zeros, .size = sizeof(zeros) };
	struct frame frame = { .kind = FRAME_END };
	ZSTD_CCtx *compressor = frame_compressor(1, FRAME_USUAL, error);
	bool ok = compressor && frame_pack(&frame, compressor, &tar, NULL, error) &&
		  writer_frame(writer, &frame, error);

	ZSTD_freeCCtx(compressor);
	frame_free(&frame);
	return ok;
}

static bool encode_tail(const struct writer *writer, const struct stats *stats, struct buffer *tail,
			struct error *error)
{
	struct index_footer footer;

	if (!index_encode(&writer->records, writer->frames, stats, &writer->attachments, tail, error))
		return false;
	if (!index_footer_make(tail, writer->offset, writer->header_checksum, &footer, error))
		return false;
	if (!signature_encode(&writer->signer, footer.digest, tail, error))
		return false;
	return index_footer_encode(&footer, tail, error);
}

bool writer_end(struct writer *writer, const struct stats *stats, struct error *error)
{
	if (!put_end_marker(writer, error))
		return false;

	CLEANUP(buffer_free) struct buffer tail = { 0 };

	return encode_tail(writer, stats, &tail, error) && put(writer, &tail, error);
}

void writer_free(struct writer *writer)
{
	buffer_free(&writer->records);
	free(writer->attachments.items);
}
