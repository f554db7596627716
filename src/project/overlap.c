/*
 * A file in two caches would be restored twice, each over the other. One cache may lie within another only in
 * a part that the outer one leaves out. Otherwise the cache with the weaker claim gives way, and two that the
 * user wrote are a mistake.
 */
#include <string.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

struct claim {
	char *path; /* Resolved. */
	const char *typed;
	struct planned *cache;
};

struct claims {
	struct claim *items;
	size_t count, capacity;
};

static void claims_free(struct claims *claims)
{
	for (size_t i = 0; i < claims->count; i++)
		free(claims->items[i].path);
	free(claims->items);
}

static bool is_left_out(const struct planner *planner, const struct claim *outer, const struct claim *inner)
{
	const struct planned *cache = outer->cache;
	CLEANUP(strings_free) struct strings lines = { 0 }, tops = { 0 };
	CLEANUP(pattern_rules_free) struct pattern_rules rules = { 0 };
	struct error ignored; /* The cache's own save or restore will report it. */
	bool ok = places_excludes(&planner->places, &cache->paths, &cache->excludes, &lines, &ignored) &&
		  places_names(&planner->places, outer->typed, &tops, &ignored);

	for (size_t i = 0; ok && i < lines.count; i++)
		ok = pattern_rules_add(&rules, lines.items[i], &ignored);
	if (!ok)
		return false;

	AUTO_FREE char *name = name_join(tops.items[0], path_within(inner->path, outer->path));

	return pattern_rules_cover(&rules, name, strlen(tops.items[0]), true);
}

static int strength_of(const struct planned *cache)
{
	return 4 * (cache->spec->line > 0) + 2 * cache->is_the_install + (cache->kind == KIND_OUTPUTS);
}

static bool settle(const struct planner *planner, const struct claim *outer, const struct claim *inner,
		   struct error *error)
{
	const struct spec *outer_spec = outer->cache->spec, *inner_spec = inner->cache->spec;
	bool is_below = strcmp(inner->path, outer->path) != 0;

	if (is_below && !is_left_out(planner, outer, inner) && outer_spec->line == 0 && inner_spec->line > 0)
		paths_exclude(planner, inner->typed, &outer->cache->excludes);
	if (is_below && is_left_out(planner, outer, inner)) {
		inner->cache->is_nested = true;
		return true;
	}

	int lead = strength_of(outer->cache) - strength_of(inner->cache);
	bool outer_wins = lead != 0 ? lead > 0 : outer->cache < inner->cache;
	const struct claim *winner = outer_wins ? outer : inner, *loser = outer_wins ? inner : outer;
	bool are_of_one_entry = outer_spec->line == inner_spec->line && !spec_is_users(outer_spec);

	if (loser->cache->spec->line > 0 && !are_of_one_entry)
		return config_blame(error, planner->plan->file, loser->cache->spec->line,
				    "the path %s of %s overlaps %s of %s (a file can be in one cache only: "
				    "'exclude' it from the other)",
				    loser->typed, loser->cache->name, winner->typed, winner->cache->name);
	choose_set_aside(loser->cache, PLANNED_NEEDLESS, "%s is in the cache %s", loser->typed,
			 winner->cache->name);
	return true;
}

bool overlap_settle(struct planner *planner, struct error *error)
{
	const struct plan *plan = planner->plan;
	CLEANUP(claims_free) struct claims claims = { 0 };

	for (struct planned *cache = plan->items; cache < plan->items + plan->count; cache++) {
		for (size_t i = 0; cache->state == PLANNED_READY && i < cache->paths.count; i++) {
			char *path = paths_resolve(planner, cache->paths.items[i], error);

			if (path)
				*array_add(&claims) = (struct claim){ path, cache->paths.items[i], cache };
			else
				choose_set_aside(cache, PLANNED_LEFT_OUT, "%s", error->message);
		}
	}
	if (claims.count > 1)
		qsort(claims.items, claims.count, sizeof(*claims.items), name_compare_indirect);

	/* In that order, all that lies in a path comes directly after it. */
	for (size_t i = 0; i < claims.count; i++) {
		const struct claim *outer = &claims.items[i], *end = claims.items + claims.count;

		for (const struct claim *inner = outer + 1;
		     inner < end && path_within(inner->path, outer->path); inner++) {
			bool both_are_used =
				inner->cache->state == PLANNED_READY && outer->cache->state == PLANNED_READY;

			if (inner->cache != outer->cache && both_are_used &&
			    !settle(planner, outer, inner, error))
				return false;
		}
	}
	return true;
}
