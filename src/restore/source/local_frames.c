#include "restore/source/local_frames.h"

#include <string.h>

bool local_frames_have(const struct reading *reading, const struct index_record *record)
{
	return local_cache_has(reading->local_cache, record->descriptor_checksum, record->size);
}

static bool is_sound(const struct buffer *bytes, const struct index_record *record)
{
	struct buffer descriptor = { .data = bytes->data };
	enum section_type type;
	struct wire_in body;
	struct error ignored;

	if (bytes->size < SECTION_OVERHEAD ||
	    !section_measure(bytes->data, &type, &descriptor.size, &ignored))
		return false;
	if (descriptor.size > bytes->size || !section_open(&descriptor, SECTION_DESCRIPTOR, &body, &ignored))
		return false;
	return memcmp(section_checksum(&descriptor), record->descriptor_checksum, DIGEST_SIZE) == 0 &&
	       digest_matches(bytes->data + descriptor.size, bytes->size - descriptor.size, record->digest);
}

bool local_frames_read(const struct reading *reading, const struct index_record *record, struct buffer *bytes)
{
	if (!local_cache_read(reading->local_cache, record->descriptor_checksum, record->size, bytes))
		return false;
	if (is_sound(bytes, record))
		return true;
	local_cache_drop_damaged(reading->local_cache, record->descriptor_checksum);
	return false;
}

void local_frames_write(const struct reading *reading, const struct frame *frame)
{
	const struct buffer pieces[] = { frame->descriptor, frame->packed };

	local_cache_write(reading->local_cache, section_checksum(&frame->descriptor), pieces,
			  COUNT_OF(pieces));
}
