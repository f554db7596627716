#include "cachepipe/archive/reader.h"

#include <inttypes.h>
#include <string.h>

#include "cachepipe/base/name.h"

static bool take(struct scan *scan, void *data, size_t size, struct error *error)
{
	size_t got;

	if (!scan->in.read(scan->in.context, data, size, &got, error))
		return false;
	scan->offset += got;
	return got == size || fail_damaged(error, "it is cut short");
}

/* Memory is taken as the bytes arrive, so a false size costs nothing. */
bool scan_bytes(struct scan *scan, struct buffer *buffer, size_t size, struct error *error)
{
	while (size > 0) {
		size_t step = size < MIB ? size : MIB;

		if (!buffer_reserve(buffer, step))
			return fail_memory(error);
		if (!take(scan, buffer->data + buffer->size, step, error))
			return false;
		buffer->size += step;
		size -= step;
	}
	return true;
}

static bool take_section(struct scan *scan, struct buffer *section, enum section_type *type,
			 struct error *error)
{
	size_t size;

	section->size = 0;
	return scan_bytes(scan, section, SECTION_PREFIX_SIZE, error) &&
	       section_measure(section->data, type, &size, error) &&
	       scan_bytes(scan, section, size - SECTION_PREFIX_SIZE, error);
}

static bool next_known_section(struct scan *scan, struct buffer *section, struct error *error)
{
	for (;;) {
		enum section_type type;
		struct wire_in ignored;

		if (!take_section(scan, section, &type, error))
			return false;
		if (type != SECTION_UNKNOWN)
			return true;
		if (!section_open(section, SECTION_UNKNOWN, &ignored, error))
			return false;
	}
}

bool scan_header_size(const uint8_t *head, uint64_t *size, struct error *error)
{
	enum section_type type;
	size_t section_size;

	if (!section_measure(head + HEADER_LEAD_SIZE, &type, &section_size, error))
		return false;
	*size = HEADER_LEAD_SIZE + section_size;
	return true;
}

bool scan_header(struct scan *scan, struct header *header, struct error *error)
{
	uint8_t lead[HEADER_LEAD_SIZE];
	struct buffer section = { 0 };
	enum section_type type;
	bool ok = take(scan, lead, sizeof(lead), error) && take_section(scan, &section, &type, error) &&
		  header_decode(&section, header, error);

	if (ok) {
		memcpy(scan->header_checksum, section_checksum(&section), DIGEST_SIZE);
		scan->frame_size = header->frame_size;
	}
	buffer_free(&section);
	return ok;
}

static bool file_is_open(const struct scan *scan)
{
	return scan->file.data_seen < scan->file.data_total;
}

static bool follows(const struct scan *scan, const struct frame *frame)
{
	const struct frame_piece *piece = &frame->piece;
	int order = name_compare(buffer_text(&scan->last_name), buffer_text(&frame->first_name));

	if (frame->kind != FRAME_NEXT_PIECE)
		return !file_is_open(scan) &&
		       (frame->kind == FRAME_END || scan->last_name.size == 0 || order < 0);
	return file_is_open(scan) && order == 0 && piece->file_size == scan->file.size &&
	       piece->data_total == scan->file.data_total && piece->data_before == scan->file.data_seen &&
	       piece->extents.items[0].offset >= scan->file.end;
}

/* Checks a decoded descriptor against the frames before, and reads the frame that it describes. */
static bool take_frame(struct scan *scan, struct frame *frame, struct error *error)
{
	const struct frame_piece *piece = &frame->piece;

	if (!follows(scan, frame))
		return fail_damaged(error, "frame %" PRIu64 " does not follow from the one before",
				    frame->sequence);
	if (piece->extents.count > 0 || frame->kind == FRAME_FIRST_PIECE) {
		const struct extent *last =
			piece->extents.count ? &piece->extents.items[piece->extents.count - 1] : NULL;

		scan->file.size = piece->file_size;
		scan->file.data_total = piece->data_total;
		scan->file.data_seen = piece->data_before + frame_piece_size(frame);
		scan->file.end = last ? last->offset + last->size : 0;
	}
	scan->last_name.size = 0;
	if (!buffer_append(&scan->last_name, frame->last_name.data, frame->last_name.size) ||
	    !buffer_renew(&frame->packed, frame->packed_size))
		return fail_memory(error);
	frame->packed.size = frame->packed_size;
	return take(scan, frame->packed.data, frame->packed_size, error);
}

bool scan_next(struct scan *scan, struct frame *frame, struct error *error)
{
	if (!next_known_section(scan, &frame->descriptor, error) ||
	    !frame_decode(frame, scan->frame_size, error))
		return false;
	if (frame->sequence != scan->frames || frame->first_entry != scan->entries)
		return fail_damaged(error, "frame %" PRIu64 " is missing from its place", scan->frames);
	scan->frames++;
	scan->entries += frame->entries;
	return index_record_encode(frame, scan->offset - frame->descriptor.size, &scan->records, error) &&
	       take_frame(scan, frame, error);
}

static bool describes_what_was_seen(const struct index *index, const struct scan *scan)
{
	const struct index_record *first = &index->records.items[0];
	const struct index_record *last = &index->records.items[index->records.count - 1];

	return (size_t)(last->encoded + last->encoded_size - first->encoded) == scan->records.size &&
	       memcmp(first->encoded, scan->records.data, scan->records.size) == 0;
}

bool scan_end(struct scan *scan, struct index *index, struct error *error)
{
	struct buffer section = { 0 };
	struct index_footer footer;
	uint8_t extra;
	size_t got;

	if (!next_known_section(scan, &index->section, error))
		return false;

	uint64_t index_offset = scan->offset - index->section.size;
	bool ok = next_known_section(scan, &section, error) &&
		  index_footer_decode(&section, &footer, error) &&
		  index_decode(index, &footer, scan->header_checksum, error);

	buffer_free(&section);
	if (!ok)
		return false;
	if (footer.index_offset != index_offset || !describes_what_was_seen(index, scan))
		return fail_damaged(error, "the index does not describe its frames");
	return scan->in.read(scan->in.context, &extra, 1, &got, error) &&
	       (got == 0 || fail_damaged(error, "more bytes follow its footer"));
}

bool scan_indexed(struct scan *scan, const struct index_record *record, struct frame *frame,
		  struct error *error)
{
	enum section_type type;

	scan->records.size = 0;
	if (!take_section(scan, &frame->descriptor, &type, error) ||
	    !frame_decode(frame, scan->frame_size, error) ||
	    !index_record_encode(frame, record->offset, &scan->records, error))
		return false;
	if (frame->kind == FRAME_END || scan->records.size != record->encoded_size ||
	    memcmp(scan->records.data, record->encoded, record->encoded_size) != 0)
		return fail_damaged(error, "the index does not describe frame %" PRIu64, frame->sequence);
	return take_frame(scan, frame, error);
}

bool scan_indexed_end(const struct scan *scan, struct error *error)
{
	return !file_is_open(scan) ||
	       fail_damaged(error, "pieces of '%s' are missing", buffer_text(&scan->last_name));
}

void scan_free(struct scan *scan)
{
	buffer_free(&scan->records);
	buffer_free(&scan->last_name);
}
