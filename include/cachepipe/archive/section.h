/*
 * Everything in an archive that is not tar is in a section. A section is a skippable zstd frame, which other
 * tools pass over, with a tag and a checksum of its own. cachepipe-format(5) specifies the bytes.
 */
#pragma once

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/digest.h"

#define SECTION_TAG_SIZE 4
#define SECTION_PREFIX_SIZE ((size_t)16)
#define SECTION_OVERHEAD (SECTION_PREFIX_SIZE + DIGEST_SIZE)

enum section_type {
	SECTION_HEADER,
	SECTION_DESCRIPTOR,
	SECTION_INDEX,
	SECTION_FOOTER,
	SECTION_OPTIONAL, /* Any other tag. A reader that does not know it skips it. */
};

/* Starts a section at the end of the buffer, and returns its offset for `section_end`. */
size_t section_begin(struct wire_out *out, enum section_type type);
size_t section_begin_optional(struct wire_out *out, const char *tag);
bool section_end(struct wire_out *out, size_t start, struct error *error);

size_t section_limit(enum section_type type);

/* Whether these SECTION_PREFIX_SIZE bytes start a section of ours. */
bool section_starts(const uint8_t *prefix);

/* Finds a section's type and whole size from its prefix. Fails if the size passes the limit for the type. */
bool section_measure(const uint8_t *prefix, enum section_type *type, size_t *size, struct error *error);

/* Checks that `section` is one whole section of this type, and points `body` at what it holds. */
bool section_open(const struct buffer *section, enum section_type type, struct wire_in *body,
		  struct error *error);

/* Returns the SECTION_TAG_SIZE bytes of the tag of the section that starts the buffer. */
const char *section_tag(const struct buffer *section);

/* Returns the checksum of the section that ends the buffer. */
const uint8_t *section_checksum(const struct buffer *section);
