/* Where the packs of a manifest are: in the store that held it, or else in one of the job's other stores. */
#pragma once

#include "restore/reading.h"

/* The places to look, in order. Free `items`. */
struct pack_stores {
	struct store **items;
	size_t count;
};

bool packs_list_stores(const struct reading *reading, struct pack_stores *stores, struct error *error);

/* Asks the stores for every pack, and counts those that none has at its size. `lost` is one of them, or NULL.
 */
bool packs_count_lost(struct reading *reading, size_t *count, const struct pack **lost, struct error *error);

/* The error for such a pack. */
bool packs_fail_lost(const char *name, struct error *error);
