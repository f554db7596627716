/*
 * One pass over the tree, which uploads the chunks that the inventory lacks:
 *
 *	scan ─▶ workers: read ┆ hash ─▶ reorder ─▶ workers: place ┆ zstd ─▶ reorder ┆ pack
 *
 * The same workers do both halves. Chunks are placed in frames, and entries listed, in the order of the
 * tree, by whichever worker finds the next batch ready; it then compresses the frame that it filled while
 * another places.
 */
#pragma once

#include "save/incremental/tree_record.h"

struct pass;

/*
 * The workers begin to walk the tree at once, while the caller fills the inventory. A quiet pass leaves the
 * warnings about the tree to another.
 */
struct pass *pass_open(struct saving *saving, bool is_quiet);

/* NULL is fine. */
void pass_close(struct pass *pass);

struct pass_plan {
	struct inventory *inventory; /* It gains the new packs, and learns which chunks the tree uses. */
	struct state *known;         /* The files that need not be read. */
	struct tree_record *record;  /* Newly opened. */

	/* Upload nothing, and fail as soon as the tree differs from the record's baseline. */
	bool only_compares;
};

/* Once for each pass. */
bool pass_run(struct pass *pass, const struct pass_plan *plan, struct error *error);
