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

struct header {
	uint32_t frame_size;     /* No frame unpacks to more than this and FRAME_SLACK. */
	struct strings asked;    /* The PATHs, found or not, as names or globs of names. */
	struct strings excludes; /* gitignore rules over names. */
	struct {
		struct header_path *items; /* In order. */
		size_t count, capacity;
	} paths;
};

/* Whether an object with these first bytes is an archive of ours. */
bool header_starts(const uint8_t *head, size_t size);

/* Appends the lead and the section. */
bool header_encode(const struct header *header, struct buffer *out, struct error *error);

/* Into a zeroed header, which the caller frees whatever the result. */
bool header_decode(const struct buffer *section, struct header *header, struct error *error);

bool header_add_path(struct header *header, const char *name, enum entry_kind kind);

/* The saved path that `name` lies within, or NULL. */
const struct header_path *header_path_of(const struct header *header, const char *name);

void header_free(struct header *header);
