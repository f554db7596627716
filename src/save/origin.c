#include "save/origin.h"

#include <string.h>

static struct store *store_named(const struct job *job, const char *name)
{
	if (strcmp(store_name(job->store), name) == 0)
		return job->store;
	for (size_t i = 0; i < job->fallback_store_count; i++)
		if (strcmp(store_name(job->fallback_stores[i]), name) == 0)
			return job->fallback_stores[i];
	return NULL;
}

struct origin origin_find(const struct job *job, const struct places *places, const struct strings *asked)
{
	struct origin origin = { 0 };

	if (job->follows_restore)
		return job->restored_key
			       ? (struct origin){ strdup(job->restored_key), job->restored_store, true }
			       : origin;

	struct state *state = state_new(job, places, asked);
	const struct state_origin *noted = state ? state_load_origin(state) : NULL;
	struct store *store = noted ? store_named(job, noted->store) : NULL;

	if (store)
		origin = (struct origin){ strdup(noted->key), store, noted->was_restored };
	state_free(state);
	return origin;
}

bool origin_is_in_reach(const struct origin *origin, const struct job *job)
{
	for (size_t i = 0; i < job->fallbacks.count; i++)
		if (text_starts_with(origin->key, job->fallbacks.items[i]))
			return true;
	return strcmp(origin->key, job->key) == 0;
}
