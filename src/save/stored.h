/* Reading a cache that is in a store already, from its start to its end, on the save's own thread. */
#pragma once

#include "cachepipe/archive/reader.h"
#include "cachepipe/job/lookup.h"
#include "save/saving.h"

/* Starts zeroed, and must stay in place. */
struct stored {
	struct saving *saving;
	struct match match;
	struct header header;
	struct reader reader; /* Has read the header. */

	uint64_t header_size;
	struct download_reader *range; /* The header; then, once it is asked for, the rest. */
};

/*
 * Takes over an opened match, and reads its header. Fails for another tool's archive, and for one that does
 * not even claim a signature which the job needs. Close it whatever the result.
 */
bool stored_open(struct stored *stored, struct saving *saving, struct match *match, struct error *error);

/* The same by key. It also fails if there is no such object. */
bool stored_open_key(struct stored *stored, struct saving *saving, struct store *store, const char *key,
		     struct error *error);

/* Leaves it zeroed. */
void stored_close(struct stored *stored);

static inline bool stored_is_manifest(const struct stored *stored)
{
	return stored->header.features & HEADER_INCREMENTAL;
}

/* Once the reader has ended, with this index: fails unless it has the signature that the job needs. */
bool stored_check_signature(const struct stored *stored, const struct index *index, struct error *error);

/* Whether it was saved from the PATHs of this save, with the same excludes and the same sources. */
bool stored_has_same_scope(const struct stored *stored);
