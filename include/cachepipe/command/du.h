/* What each cache takes up in a store. A cache is a name under --auto, and otherwise a key. */
#pragma once

#include "cachepipe/command/catalog.h"

struct du_row {
	const struct store *store;
	char *name;
	uint64_t keys;
	uint64_t stored_bytes;  /* Its objects, and the packs that no other cache names. */
	uint64_t restore_bytes; /* What a restore of its newest key into an empty directory fetches. */
	int64_t saved;          /* The last save, since the epoch. */
	int64_t used;           /* The last save or mark of use. */
};

struct du {
	struct catalog catalog;
	struct du_row *items; /* By store if the request is recursive, and then by name. */
	size_t count, capacity;
	struct tally shared_packs;  /* Those that a cache in a row names, and another cache too. */
	struct tally unnamed_packs; /* Those that no key in the store names. */
};

/*
 * Measures the caches with keys under `prefix`. It reads each key's header once, and the whole manifest of
 * only the newest key of each cache. Free `du` whatever the result.
 */
bool du_measure(const struct agent *agent, const char *prefix, bool recursive, struct du *du,
		struct error *error);
void du_free(struct du *du);
