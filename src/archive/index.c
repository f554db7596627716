#include "cachepipe/archive/index.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/name.h"

#define ATTACHMENTS_LABEL "attachments"
#define RECORD_LEAST_SIZE (36 + 2 * DIGEST_SIZE + 2)

bool index_record_encode(const struct frame *frame, uint64_t offset, struct buffer *records,
			 struct error *error)
{
	struct wire_out out = { .buffer = records };

	wire_put_u64(&out, offset);
	wire_put_u64(&out, frame->descriptor.size + frame->packed_size);
	wire_put_u64(&out, frame->first_entry);
	wire_put_u32(&out, frame->entries);
	wire_put_u64(&out, frame->content_bytes);
	wire_put_bytes(&out, frame->digest, DIGEST_SIZE);
	wire_put_bytes(&out, section_checksum(&frame->descriptor), DIGEST_SIZE);
	wire_put_string(&out, buffer_text(&frame->first_name));
	wire_put_string(&out, buffer_text(&frame->last_name));
	return !out.failed || fail_memory(error);
}

static struct index_record decode_record(struct wire_in *in)
{
	struct index_record record = { .encoded = in->at };

	record.offset = wire_get_u64(in);
	record.size = wire_get_u64(in);
	record.first_entry = wire_get_u64(in);
	record.entries = wire_get_u32(in);
	record.content_bytes = wire_get_u64(in);
	record.digest = wire_get_span(in, DIGEST_SIZE);
	record.descriptor_checksum = wire_get_span(in, DIGEST_SIZE);
	record.first_name = wire_get_string(in);
	record.last_name = wire_get_string(in);
	record.encoded_size = (size_t)(in->at - record.encoded);
	return record;
}

static bool tie(const uint8_t *header_checksum, const uint8_t *index_checksum, uint8_t digest[DIGEST_SIZE],
		struct error *error)
{
	struct digester digester;

	digester_begin(&digester);
	digester_add(&digester, header_checksum, DIGEST_SIZE);
	digester_add(&digester, index_checksum, DIGEST_SIZE);
	return digester_end(&digester, digest, error);
}

bool index_encode(const struct buffer *records, uint64_t count, const struct stats *stats,
		  const struct attachment_records *attachments, struct buffer *out, struct error *error)
{
	struct wire_out wire = { .buffer = out };
	size_t start = section_begin(&wire, SECTION_INDEX);

	wire_put_u32(&wire, (uint32_t)count);
	wire_put_bytes(&wire, records->data, records->size);
	stats_encode(stats, &wire);
	if (attachments->count > 0) {
		wire_put_string(&wire, ATTACHMENTS_LABEL);
		attachment_records_encode(attachments, &wire);
	}
	return section_end(&wire, start, error);
}

bool index_footer_make(const struct buffer *index_section, uint64_t offset,
		       const uint8_t header_checksum[DIGEST_SIZE], struct index_footer *footer,
		       struct error *error)
{
	*footer = (struct index_footer){ .index_offset = offset, .index_size = index_section->size };
	return tie(header_checksum, section_checksum(index_section), footer->digest, error);
}

bool index_footer_encode(const struct index_footer *footer, struct buffer *out, struct error *error)
{
	struct wire_out wire = { .buffer = out };
	size_t start = section_begin(&wire, SECTION_FOOTER);

	wire_put_u64(&wire, footer->index_offset);
	wire_put_u64(&wire, footer->index_size);
	wire_put_bytes(&wire, footer->digest, DIGEST_SIZE);
	return section_end(&wire, start, error);
}

bool index_footer_decode(const struct buffer *section, struct index_footer *footer, struct error *error)
{
	struct wire_in in;

	if (section->size != INDEX_FOOTER_SIZE || !section_starts(section->data))
		return fail_damaged(error, "it does not end in a footer, so it was probably cut short");
	if (!section_open(section, SECTION_FOOTER, &in, error))
		return false;
	footer->index_offset = wire_get_u64(&in);
	footer->index_size = wire_get_u64(&in);
	wire_get_bytes(&in, footer->digest, DIGEST_SIZE);
	return true;
}

/* A reader of some frames relies on this to know that it has missed none. */
static bool records_agree(const struct index *index, uint64_t index_offset)
{
	uint64_t end = 0, entries = 0, bytes = 0;
	const char *last_name = ".";

	for (size_t i = 0; i < index->records.count; i++) {
		const struct index_record *record = &index->records.items[i];

		if (record->offset < end || record->offset > index_offset ||
		    record->size > index_offset - record->offset || record->first_entry != entries ||
		    (i == 0 && record->entries == 0 && index->records.count > 1) ||
		    __builtin_add_overflow(bytes, record->content_bytes, &bytes))
			return false;
		if (i + 1 < index->records.count && (name_compare(last_name, record->first_name) > 0 ||
						     name_compare(record->first_name, record->last_name) > 0))
			return false;
		end = record->offset + record->size;
		entries += record->entries;
		last_name = record->last_name;
	}
	return index->records.count > 0 && index->records.items[index->records.count - 1].entries == 0 &&
	       entries == index->stats.entries && bytes == index->stats.content_bytes;
}

static bool decode_body(struct index *index, struct wire_in *in, uint64_t index_offset, struct error *error)
{
	for (size_t count = wire_get_count(in, RECORD_LEAST_SIZE); count > 0; count--) {
		if (!array_grow(&index->records))
			return fail_memory(error);
		index->records.items[index->records.count++] = decode_record(in);
	}
	stats_decode(in, &index->stats);
	if (wire_take_label(in, ATTACHMENTS_LABEL))
		attachment_records_decode(in, index_offset, &index->attachments);
	if (!wire_check(in, "the index", error))
		return false;
	return records_agree(index, index_offset) || fail_damaged(error, "the index contradicts itself");
}

bool index_decode(struct index *index, const struct index_footer *footer,
		  const uint8_t header_checksum[DIGEST_SIZE], struct error *error)
{
	uint8_t digest[DIGEST_SIZE];
	struct wire_in in;

	if (!section_open(&index->section, SECTION_INDEX, &in, error) ||
	    !tie(header_checksum, section_checksum(&index->section), digest, error))
		return false;
	if (footer->index_size != index->section.size || memcmp(digest, footer->digest, DIGEST_SIZE) != 0)
		return fail_damaged(error, "its header, index and footer do not belong together");
	memcpy(index->digest, digest, DIGEST_SIZE);
	return decode_body(index, &in, footer->index_offset, error);
}

bool index_footer_find(const struct buffer *tail, uint64_t size, struct index_footer *footer,
		       struct error *error)
{
	size_t footer_size = tail->size < INDEX_FOOTER_SIZE ? 0 : INDEX_FOOTER_SIZE;
	uint64_t footer_start = size - footer_size;
	const struct buffer section = { .data = tail->data + tail->size - footer_size, .size = footer_size };

	if (!index_footer_decode(&section, footer, error))
		return false;

	bool is_within = footer->index_offset <= footer_start &&
			 footer->index_size <= footer_start - footer->index_offset;

	if (!is_within || footer->index_size > section_limit(SECTION_INDEX))
		return fail_damaged(error, "its footer points outside it, or to an index past the limit");
	return true;
}

bool index_read_tail(const struct buffer *tail, uint64_t size, struct index *index, struct error *error)
{
	uint64_t tail_start = size - tail->size;
	struct index_footer footer;
	struct wire_in in;

	if (!index_footer_find(tail, size, &footer, error))
		return false;
	if (footer.index_offset < tail_start)
		return true;
	if (!buffer_append(&index->section, tail->data + (footer.index_offset - tail_start),
			   (size_t)footer.index_size))
		return fail_memory(error);
	return section_open(&index->section, SECTION_INDEX, &in, error) &&
	       decode_body(index, &in, footer.index_offset, error);
}

bool index_decode_trailer(struct index *index, const uint8_t *bytes, size_t size, struct error *error)
{
	while (size > 0) {
		struct buffer section = { .data = (uint8_t *)bytes };
		enum section_type type;

		if (size >= SECTION_OVERHEAD && !section_measure(bytes, &type, &section.size, error))
			return false;
		if (size < SECTION_OVERHEAD || section.size > size)
			return fail_damaged(error, "stray bytes follow its index");
		if (!signature_decode(&section, &index->signature, error))
			return false;
		bytes += section.size;
		size -= section.size;
	}
	return true;
}

void index_free(struct index *index)
{
	buffer_free(&index->section);
	free(index->records.items);
	free(index->attachments.items);
	stats_free(&index->stats);
	*index = (struct index){ 0 };
}
