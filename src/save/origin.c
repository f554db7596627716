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

	/* What was saved for an earlier identity is no origin, so that nothing new leans on that identity. */
	if (job->follows_restore) {
		if (job->restored_key && store_is_encrypted_alike(job->restored_store, job->store))
			origin = (struct origin){ text_copy(job->restored_key), job->restored_store, true };
		return origin;
	}

	struct state *state = state_new(job, places, asked);
	const struct state_origin *noted = state ? state_load_origin(state) : NULL;
	struct store *store = noted ? store_named(job, noted->store) : NULL;

	if (store && store_is_encrypted_alike(store, job->store))
		origin = (struct origin){ text_copy(noted->key), store, noted->was_restored };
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
