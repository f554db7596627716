/*
 * An attachment is data that travels with an archive besides its tar, such as the record of a build's
 * sources. It goes by a tag of four characters, and is cut into as many optional sections as it needs. The
 * index lists those with their checksums, so whatever vouches for the index vouches for them too.
 */
#pragma once

#include "cachepipe/archive/section.h"

/* One section of an attachment, as the index lists it. */
struct attachment_record {
	char tag[SECTION_TAG_SIZE];
	uint64_t offset; /* Where it starts in the archive. */
	uint64_t size;   /* The size of the whole section. */
	uint8_t checksum[DIGEST_SIZE];
};

/* The records are in the order of their offsets. The list starts zeroed, and its owner frees `items`. */
struct attachment_records {
	struct attachment_record *items;
	size_t count, capacity;
};

/* An attachment that a reader wants. Set `tag` and `limit`, and zero the rest. */
struct attachment {
	const char *tag;
	uint64_t limit; /* A larger attachment than this is refused. */

	struct buffer data;             /* The bodies of its sections, joined. */
	struct attachment_records seen; /* Those sections; none if the archive has no such attachment. */
};

void attachment_free(struct attachment *attachment);

static inline bool attachment_is_present(const struct attachment *attachment)
{
	return attachment->seen.count > 0;
}

/* Whether the section that a record lists is part of this attachment. */
bool attachment_owns(const struct attachment *attachment, const struct attachment_record *record);

/* Checks the next section of an attachment, which stood at `offset`, and adds its body. */
bool attachment_add(struct attachment *attachment, const struct buffer *section, uint64_t offset,
		    struct error *error);

/*
 * Fails unless the sections added are exactly those that the index lists. Until this has succeeded, the
 * attachment's data is not to be trusted.
 */
bool attachment_check(const struct attachment *attachment, const struct attachment_records *listed,
		      struct error *error);

/* Lists a section that stands at `offset`. Returns false if memory is short. */
bool attachment_records_add(struct attachment_records *records, const struct buffer *section,
			    uint64_t offset);

void attachment_records_encode(const struct attachment_records *records, struct wire_out *out);

/* Sections that overlap, are of an impossible size or reach past `end` make the input malformed. */
void attachment_records_decode(struct wire_in *in, uint64_t end, struct attachment_records *records);
