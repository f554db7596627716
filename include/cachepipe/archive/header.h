/* The start of an archive: what was asked for, and what a restore will find. */
#pragma once

#include "cachepipe/archive/section.h"
#include "cachepipe/base/entry.h"

#define HEADER_VERSION 1

/* The empty zstd frame that stands before the header section, for tools that sniff the first bytes. */
#define HEADER_LEAD_SIZE ((size_t)9)

/* A saved path. Every entry lies within exactly one. */
struct header_path {
	char *name;
	enum entry_kind kind;
};

/* What a reader must understand, or else refuse the archive by that feature's name. */
enum header_feature {
	HEADER_INCREMENTAL = 1 << 0, /* The object is a manifest, and the files' bytes are in packs. */
};

/* A named value that a reader learns from the first bytes of an archive. It skips those it does not know. */
struct header_note {
	char *name;
	struct buffer value;
};

/* The note that holds the archive's key, for a store whose names may be too short for it. */
#define HEADER_NOTE_KEY "key"

/* The note that says what went into a key of --auto. Facts past the limit are not stored. */
#define HEADER_NOTE_FACTS "facts"
#define HEADER_FACTS_LIMIT (48 * KIB)

struct header {
	unsigned features;
	uint32_t frame_size;     /* No frame unpacks to more than this and FRAME_SLACK. */
	struct strings asked;    /* The PATHs, found or not, as names or globs of names. */
	struct strings excludes; /* gitignore rules over names. */
	struct {
		struct header_path *items; /* In order. */
		size_t count, capacity;
	} paths;
	struct {
		struct header_note *items;
		size_t count, capacity;
	} notes;
};

/* Whether an object with these first bytes is an archive of ours. */
bool header_starts(const uint8_t *head, size_t size);

/* Whether those bytes also claim to start a manifest. The header's checksum is not checked. */
bool header_starts_manifest(const uint8_t *head, size_t size);

/* Appends the lead and the section. */
bool header_encode(const struct header *header, struct buffer *out, struct error *error);

/* Decodes a section into a zeroed header, which the caller frees whatever the result. */
bool header_decode(const struct buffer *section, struct header *header, struct error *error);

void header_add_path(struct header *header, const char *name, enum entry_kind kind);

/* Returns the saved path that `name` lies within, or NULL. */
const struct header_path *header_path_of(const struct header *header, const char *name);

/* Adds a note with a copy of the value. No two notes may have the same name. */
void header_add_note(struct header *header, const char *name, const void *value, size_t size);

/* Returns the value of a note, or NULL if the header has none of that name. */
const struct buffer *header_note(const struct header *header, const char *name);

void header_free(struct header *header);
