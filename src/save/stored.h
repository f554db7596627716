/* A cache that is in a store already, as a save reads it: to compare the tree with it, or as a parent. */
#pragma once

#include "cachepipe/job/lookup.h"
#include "cachepipe/job/stored_archive.h"
#include "save/saving.h"

/* Starts zeroed, and must stay in place. */
struct stored {
	struct saving *saving;
	struct match match; /* Its download has gone to the archive. */
	struct stored_archive archive;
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

/* Whether it was saved from the PATHs of this save, with the same excludes and the same sources. */
bool stored_has_same_scope(const struct stored *stored);
