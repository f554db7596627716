#include "cachepipe/archive/reader.h"

#include <inttypes.h>
#include <string.h>

#include "cachepipe/base/name.h"

static bool take(struct reader *reader, void *data, size_t size, struct error *error)
{
	size_t got;

	if (!reader->in.read(reader->in.context, data, size, &got, error))
		return false;
	reader->offset += got;
	return got == size || fail_damaged(error, "it is cut short");
}

/* Memory is taken as the bytes arrive, so a false size costs nothing. */
bool reader_bytes(struct reader *reader, struct buffer *buffer, size_t size, struct error *error)
{
	while (size > 0) {
		size_t step = size < MIB ? size : MIB;

		if (!buffer_reserve(buffer, step))
			return fail_memory(error);
		if (!take(reader, buffer->data + buffer->size, step, error))
			return false;
		buffer->size += step;
		size -= step;
	}
	return true;
}

static bool take_section(struct reader *reader, struct buffer *section, enum section_type *type,
			 struct error *error)
{
	size_t size;

	section->size = 0;
	return reader_bytes(reader, section, SECTION_PREFIX_SIZE, error) &&
	       section_measure(section->data, type, &size, error) &&
	       reader_bytes(reader, section, size - SECTION_PREFIX_SIZE, error);
}

/*
 * Keeps an optional section that was just read, if it is wanted or the signature; any other is only checked.
 */
static bool note_optional(struct reader *reader, const struct buffer *section, struct error *error)
{
	for (size_t i = 0; i < reader->attachment_count; i++)
		if (memcmp(reader->attachments[i].tag, section_tag(section), SECTION_TAG_SIZE) == 0)
			return attachment_add(&reader->attachments[i], section,
					      reader->offset - section->size, error);
	return signature_decode(section, &reader->signature, error);
}

static bool next_known_section(struct reader *reader, struct buffer *section, struct error *error)
{
	for (;;) {
		enum section_type type;

		if (!take_section(reader, section, &type, error))
			return false;
		if (type != SECTION_OPTIONAL)
			return true;
		if (!note_optional(reader, section, error))
			return false;
	}
}

bool reader_header_size(const uint8_t *head, uint64_t *size, struct error *error)
{
	enum section_type type;
	size_t section_size;

	if (!section_measure(head + HEADER_LEAD_SIZE, &type, &section_size, error))
		return false;
	*size = HEADER_LEAD_SIZE + section_size;
	return true;
}

bool reader_header(struct reader *reader, struct header *header, struct error *error)
{
	uint8_t lead[HEADER_LEAD_SIZE];
	struct buffer section = { 0 };
	enum section_type type;
	bool ok = take(reader, lead, sizeof(lead), error) && take_section(reader, &section, &type, error) &&
		  header_decode(&section, header, error);

	if (ok) {
		memcpy(reader->header_checksum, section_checksum(&section), DIGEST_SIZE);
		reader->frame_size = header->frame_size;
	}
	buffer_free(&section);
	return ok;
}

static bool file_is_open(const struct reader *reader)
{
	return reader->file.data_seen < reader->file.data_total;
}

static bool follows(const struct reader *reader, const struct frame *frame)
{
	const struct frame_piece *piece = &frame->piece;
	int order = name_compare(buffer_text(&reader->last_name), buffer_text(&frame->first_name));

	if (frame->kind != FRAME_NEXT_PIECE)
		return !file_is_open(reader) &&
		       (frame->kind == FRAME_END || reader->last_name.size == 0 || order < 0);
	return file_is_open(reader) && order == 0 && piece->file_size == reader->file.size &&
	       piece->data_total == reader->file.data_total && piece->data_before == reader->file.data_seen &&
	       piece->extents.items[0].offset >= reader->file.end;
}

/* Checks a decoded descriptor against the frames before, and reads the frame that it describes. */
static bool take_frame(struct reader *reader, struct frame *frame, struct error *error)
{
	const struct frame_piece *piece = &frame->piece;

	if (!follows(reader, frame))
		return fail_damaged(error, "frame %" PRIu64 " does not follow from the one before",
				    frame->sequence);
	if (piece->extents.count > 0 || frame->kind == FRAME_FIRST_PIECE) {
		const struct extent *last =
			piece->extents.count ? &piece->extents.items[piece->extents.count - 1] : NULL;

		reader->file.size = piece->file_size;
		reader->file.data_total = piece->data_total;
		reader->file.data_seen = piece->data_before + frame_piece_size(frame);
		reader->file.end = last ? last->offset + last->size : 0;
	}
	reader->last_name.size = 0;
	if (!buffer_append(&reader->last_name, frame->last_name.data, frame->last_name.size) ||
	    !buffer_renew(&frame->packed, frame->packed_size))
		return fail_memory(error);
	frame->packed.size = frame->packed_size;
	return take(reader, frame->packed.data, frame->packed_size, error);
}

bool reader_next(struct reader *reader, struct frame *frame, struct error *error)
{
	if (!next_known_section(reader, &frame->descriptor, error) ||
	    !frame_decode(frame, reader->frame_size, error))
		return false;
	if (frame->sequence != reader->frames || frame->first_entry != reader->entries)
		return fail_damaged(error, "frame %" PRIu64 " is missing from its place", reader->frames);
	reader->frames++;
	reader->entries += frame->entries;
	return index_record_encode(frame, reader->offset - frame->descriptor.size, &reader->records, error) &&
	       take_frame(reader, frame, error);
}

static bool describes_what_was_seen(const struct index *index, const struct reader *reader)
{
	const struct index_record *first = &index->records.items[0];
	const struct index_record *last = &index->records.items[index->records.count - 1];

	return (size_t)(last->encoded + last->encoded_size - first->encoded) == reader->records.size &&
	       memcmp(first->encoded, reader->records.data, reader->records.size) == 0;
}

bool reader_end(struct reader *reader, struct index *index, struct error *error)
{
	struct buffer section = { 0 };
	struct index_footer footer;
	uint8_t extra;
	size_t got;

	if (!next_known_section(reader, &index->section, error))
		return false;

	uint64_t index_offset = reader->offset - index->section.size;
	bool ok = next_known_section(reader, &section, error) &&
		  index_footer_decode(&section, &footer, error) &&
		  index_decode(index, &footer, reader->header_checksum, error);

	buffer_free(&section);
	if (!ok)
		return false;
	index->signature = reader->signature;
	if (footer.index_offset != index_offset || !describes_what_was_seen(index, reader))
		return fail_damaged(error, "the index does not describe its frames");
	for (size_t i = 0; i < reader->attachment_count; i++)
		if (!attachment_check(&reader->attachments[i], &index->attachments, error))
			return false;
	return reader->in.read(reader->in.context, &extra, 1, &got, error) &&
	       (got == 0 || fail_damaged(error, "more bytes follow its footer"));
}

bool reader_indexed(struct reader *reader, const struct index_record *record, struct frame *frame,
		    struct error *error)
{
	enum section_type type;

	reader->records.size = 0;
	if (!take_section(reader, &frame->descriptor, &type, error) ||
	    !frame_decode(frame, reader->frame_size, error) ||
	    !index_record_encode(frame, record->offset, &reader->records, error))
		return false;
	if (frame->kind == FRAME_END || reader->records.size != record->encoded_size ||
	    memcmp(reader->records.data, record->encoded, record->encoded_size) != 0)
		return fail_damaged(error, "the index does not describe frame %" PRIu64, frame->sequence);
	return take_frame(reader, frame, error);
}

bool reader_indexed_end(const struct reader *reader, struct error *error)
{
	return !file_is_open(reader) ||
	       fail_damaged(error, "pieces of '%s' are missing", buffer_text(&reader->last_name));
}

bool reader_attachment(struct reader *reader, const struct attachment_record *record,
		       struct attachment *attachment, struct error *error)
{
	CLEANUP(buffer_free) struct buffer section = { 0 };

	return reader_bytes(reader, &section, (size_t)record->size, error) &&
	       attachment_add(attachment, &section, record->offset, error);
}

void reader_free(struct reader *reader)
{
	buffer_free(&reader->records);
	buffer_free(&reader->last_name);
}
