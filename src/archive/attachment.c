#include "cachepipe/archive/attachment.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/text/units.h"

#define RECORD_SIZE (SECTION_TAG_SIZE + 16 + DIGEST_SIZE)

void attachment_free(struct attachment *attachment)
{
	buffer_free(&attachment->data);
	free(attachment->seen.items);
	attachment->seen = (struct attachment_records){ 0 };
}

bool attachment_owns(const struct attachment *attachment, const struct attachment_record *record)
{
	return memcmp(attachment->tag, record->tag, SECTION_TAG_SIZE) == 0;
}

bool attachment_add(struct attachment *attachment, const struct buffer *section, uint64_t offset,
		    struct error *error)
{
	/* Each section counts for its record too, so that a stream of empty ones comes to an end. */
	uint64_t held = attachment->data.size + attachment->seen.count * RECORD_SIZE;
	struct wire_in body;

	if (!section_open(section, SECTION_OPTIONAL, &body, error))
		return false;
	if (held + body.left > attachment->limit)
		return fail_damaged(error, "its %s sections pass their limit of %s", attachment->tag,
				    units_size(attachment->limit).text);
	if (!buffer_append(&attachment->data, body.at, body.left) ||
	    !attachment_records_add(&attachment->seen, section, offset))
		return fail_memory(error);
	return true;
}

static bool is_same_section(const struct attachment_record *a, const struct attachment_record *b)
{
	return a->offset == b->offset && a->size == b->size &&
	       memcmp(a->checksum, b->checksum, DIGEST_SIZE) == 0;
}

static bool is_as_listed(const struct attachment *attachment, const struct attachment_records *listed)
{
	const struct attachment_records *seen = &attachment->seen;
	size_t matched = 0;

	for (size_t i = 0; i < listed->count; i++) {
		if (!attachment_owns(attachment, &listed->items[i]))
			continue;
		if (matched == seen->count || !is_same_section(&listed->items[i], &seen->items[matched]))
			return false;
		matched++;
	}
	return matched == seen->count;
}

bool attachment_check(const struct attachment *attachment, const struct attachment_records *listed,
		      struct error *error)
{
	return is_as_listed(attachment, listed) ||
	       fail_damaged(error, "the index does not describe its %s sections", attachment->tag);
}

bool attachment_records_add(struct attachment_records *records, const struct buffer *section, uint64_t offset)
{
	if (!array_grow(records))
		return false;

	struct attachment_record *record = &records->items[records->count++];

	*record = (struct attachment_record){ .offset = offset, .size = section->size };
	memcpy(record->tag, section_tag(section), SECTION_TAG_SIZE);
	memcpy(record->checksum, section_checksum(section), DIGEST_SIZE);
	return true;
}

void attachment_records_encode(const struct attachment_records *records, struct wire_out *out)
{
	wire_put_u32(out, (uint32_t)records->count);
	for (size_t i = 0; i < records->count; i++) {
		const struct attachment_record *record = &records->items[i];

		wire_put_bytes(out, record->tag, SECTION_TAG_SIZE);
		wire_put_u64(out, record->offset);
		wire_put_u64(out, record->size);
		wire_put_bytes(out, record->checksum, DIGEST_SIZE);
	}
}

static bool lies_between(const struct attachment_record *record, uint64_t start, uint64_t end)
{
	return record->offset >= start && record->offset <= end && record->size <= end - record->offset;
}

void attachment_records_decode(struct wire_in *in, uint64_t end, struct attachment_records *records)
{
	uint64_t start = 0;

	for (size_t count = wire_get_count(in, RECORD_SIZE); count > 0; count--) {
		struct attachment_record record;

		wire_get_bytes(in, record.tag, SECTION_TAG_SIZE);
		record.offset = wire_get_u64(in);
		record.size = wire_get_u64(in);
		wire_get_bytes(in, record.checksum, DIGEST_SIZE);
		if (!lies_between(&record, start, end) || record.size < SECTION_OVERHEAD ||
		    record.size > section_limit(SECTION_OPTIONAL)) {
			in->malformed = true;
			return;
		}
		if (!array_grow(records)) {
			in->out_of_memory = true;
			return;
		}
		records->items[records->count++] = record;
		start = record.offset + record.size;
	}
}
