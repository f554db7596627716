#include <stdlib.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "project/config/config.h"
#include "project/planner.h"

struct claim {
	char *path; /* Resolved. */
	const char *typed;
	struct planned *cache;
};

struct claims {
	struct claim *items;
	size_t count;
	size_t capacity;
};

static bool add_claims(const struct planner *planner, struct planned *cache, struct claims *claims,
		       struct error *error)
{
	for (size_t i = 0; cache->state == PLANNED_READY && i < cache->paths.count; i++) {
		if (!array_grow(claims))
			return fail_memory(error);

		char *path = paths_resolve(planner, cache->paths.items[i], error);

		if (!path)
			return false;
		claims->items[claims->count++] = (struct claim){ path, cache->paths.items[i], cache };
	}
	return true;
}

static bool settle(const struct planner *planner, const struct claim *a, const struct claim *b,
		   struct error *error)
{
	const struct claim *earlier = a->cache < b->cache ? a : b, *later = earlier == a ? b : a;

	if (planner->plan->file)
		return config_blame(error, planner->plan->file, later->cache->spec->line,
				    "the path %s of %s overlaps %s of %s (a file can be in one cache only)",
				    later->typed, later->cache->name, earlier->typed, earlier->cache->name);
	later->cache->state = PLANNED_NEEDLESS;
	error_set(&later->cache->trouble, ERROR_FAILED, "%s is in the cache %s", later->typed,
		  earlier->cache->name);
	return true;
}

bool overlap_check(struct planner *planner, struct error *error)
{
	struct claims claims = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < planner->plan->count; i++)
		ok = add_claims(planner, &planner->plan->items[i], &claims, error);
	if (claims.count > 1)
		qsort(claims.items, claims.count, sizeof(*claims.items), name_compare_indirect);

	/* In that order, all that lies in a path comes directly after it. */
	for (size_t i = 0; ok && i < claims.count; i++) {
		const struct claim *outer = &claims.items[i], *end = claims.items + claims.count;

		for (const struct claim *inner = outer + 1;
		     ok && inner < end && path_within(inner->path, outer->path); inner++)
			if (inner->cache != outer->cache && inner->cache->state == PLANNED_READY &&
			    outer->cache->state == PLANNED_READY)
				ok = settle(planner, outer, inner, error);
	}
	for (size_t i = 0; i < claims.count; i++)
		free(claims.items[i].path);
	free(claims.items);
	return ok;
}
