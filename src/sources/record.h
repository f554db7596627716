/* The record of a build's sources, as it travels with an archive. cachepipe-format(5) has the bytes. */
#pragma once

#include "cachepipe/archive/wire.h"
#include "sources/scan.h"

/* Appends the record of a source list of this scope. Each source gets the mtime in its stamp. */
bool record_encode(const struct source_list *list, const struct source_scope *scope, struct buffer *record,
		   struct error *error);

/* A digest of all that the record says of files and symlinks, but for their times. */
bool record_digest_content(const struct source_list *list, const struct source_scope *scope,
			   uint8_t digest[DIGEST_SIZE], struct error *error);

/* One source in a record. */
struct recorded {
	const char *root; /* A valid name; the same pointer for all the sources below it. */
	const char *name; /* Relative to that, and "." for the root itself. It may be any text. */
	enum entry_kind kind;
	unsigned mode;
	int64_t mtime;
	const uint8_t *digest;
};

struct record_reader {
	struct wire_in in;
	uint64_t roots_left, sources_left;
	const char *root;
	char name[NAME_LIMIT + 1];
};

void record_open(struct record_reader *reader, const struct buffer *record);

/* The next source, which holds until the next call. False at the end, or where the record is malformed. */
bool record_next(struct record_reader *reader, struct recorded *next);

/* After the last one: whether the record was sound. If not, the error is ERROR_CORRUPT. */
bool record_check(const struct record_reader *reader, struct error *error);
