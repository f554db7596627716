/* The cache that the PATHs of a save last came from, or went to. */
#pragma once

#include "cachepipe/job/state.h"
#include "cachepipe/restore/restore.h"

struct origin {
	char *key;           /* NULL if none is known. The caller frees it. */
	struct store *store; /* One of the agent's. */
	bool was_restored;   /* Rather than saved. */
};

/* Goes by `restored` if that knows the origin, and otherwise by the state directory. It asks no store. */
struct origin origin_find(const struct agent *agent, const struct restored *restored,
			  const struct places *places, const struct strings *asked);

/* Whether a restore with the cache's key and fallbacks could find the origin again. */
bool origin_is_in_reach(const struct origin *origin, const struct cache *cache);
