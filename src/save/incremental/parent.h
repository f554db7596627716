/*
 * The parent of a save is the earlier cache that it shares packs with. A save can always do without one, so
 * nothing here fails: what cannot be read, or is not trusted, is passed over with a warning.
 */
#pragma once

#include "cachepipe/archive/incremental/manifest.h"
#include "save/incremental/inventory.h"
#include "save/stored.h"

/* Starts zeroed, which is no parent. */
struct parent {
	char *key;
	struct store *store;
	struct header header;
	struct manifest manifest;
	bool has_same_scope; /* See stored.h. */
	bool is_baseline;    /* The save stores nothing if the tree equals it. */

	/*
	 * It is being overwritten, perhaps because it is damaged, and no restore here has shown that it is
	 * not.
	 */
	bool is_suspect;
};

/* Reads the rest of a manifest that has been opened. False leaves the parent zeroed. */
bool parent_read(struct parent *parent, struct stored *stored);

/* Looks for the best parent: what was restored, the job's key, its fallbacks, and its parent prefixes. */
void parent_find(struct parent *parent, struct saving *saving);

void parent_free(struct parent *parent);
