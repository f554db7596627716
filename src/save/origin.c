#include "save/origin.h"

#include <string.h>

static struct store *store_named(const struct agent *agent, const char *name)
{
	if (strcmp(store_name(agent->store), name) == 0)
		return agent->store;
	for (size_t i = 0; i < agent->fallback_store_count; i++)
		if (strcmp(store_name(agent->fallback_stores[i]), name) == 0)
			return agent->fallback_stores[i];
	return NULL;
}

struct origin origin_find(const struct agent *agent, const struct restored *restored,
			  const struct places *places, const struct strings *asked)
{
	struct origin origin = { 0 };

	/* What was saved for an earlier identity is no origin, so that nothing new leans on that identity. */
	if (restored->origin != RESTORED_UNKNOWN) {
		if (restored->origin == RESTORED_MATCH &&
		    store_is_encrypted_alike(restored->matched_store, agent->store))
			origin = (struct origin){ text_copy(restored->matched_key), restored->matched_store,
						  true };
		return origin;
	}

	struct state *state = state_new(agent, places, asked);
	const struct state_origin *noted = state ? state_load_origin(state) : NULL;
	struct store *store = noted ? store_named(agent, noted->store) : NULL;

	if (store && store_is_encrypted_alike(store, agent->store))
		origin = (struct origin){ text_copy(noted->key), store, noted->was_restored };
	state_free(state);
	return origin;
}

bool origin_is_in_reach(const struct origin *origin, const struct cache *cache)
{
	for (size_t i = 0; i < cache->fallbacks.count; i++)
		if (text_starts_with(origin->key, cache->fallbacks.items[i]))
			return true;
	return strcmp(origin->key, cache->key) == 0;
}
