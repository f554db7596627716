/*
 * The entries of the tree, as one pass finds them: for the manifest, the statistics and the state directory.
 */
#pragma once

#include "cachepipe/archive/incremental/manifest_writer.h"
#include "save/incremental/hasher.h"
#include "save/saving.h"

struct tree_record {
	struct manifest_writer *entries;
	struct stats stats;
	struct state *files;
	uint64_t reused_bytes; /* Of files, that lie in the parent's packs. */

	/* The entries of a manifest that the tree equals so far; NULL once it differs, or without one. */
	struct manifest_cursor *baseline;

	const struct saving *saving;
	struct inventory *inventory;
	struct table first_links; /* For each inode with several names, the number of the first, plus 1. */
	struct node file;         /* One that is coming in pieces, */
	struct runs runs;         /* and its data so far; or that of a whole file. */
};

/* `baseline` may be NULL. Close the record whatever the result. */
bool tree_record_open(struct tree_record *record, const struct saving *saving, struct inventory *inventory,
		      const struct manifest *baseline, struct error *error);

/* Leaves it zeroed. */
void tree_record_close(struct tree_record *record);

/*
 * Adds the next batch, all of whose parts have their places, and marks the inventory's chunks that it uses.
 */
bool tree_record_add(struct tree_record *record, struct hashed_batch *hashed, struct error *error);
