/*
 * Bundler keeps the gems that it downloads apart from those that it installs only if its global cache is on.
 * It then keeps compiled extensions there too, and uses them again whatever the flags and libraries are.
 */
#include "project/built_in/built_in.h"

/* No save has the extensions, but an agent that is kept would give them to its next job. */
static bool turn_global_cache_on(struct planner *planner, struct planned *cache, struct error *error)
{
	CLEANUP(strings_free) struct strings extensions = { 0 };
	AUTO_FREE char *typed = paths_expand_text(
		planner, cache->spec, "${BUNDLE_USER_CACHE:-${BUNDLE_USER_HOME:-~/.bundle}/cache}", error);
	AUTO_FREE char *directory = typed ? paths_absolute(planner, typed, error) : NULL;

	if (!directory)
		return false;
	files_match(planner, directory, "extensions/*", &extensions);
	if (extensions.count == 0)
		built_in_set_variable(cache, "BUNDLE_GLOBAL_GEM_CACHE=true");
	return true;
}

const struct built_in built_in_bundler = { .name = "bundler", .add_variables = turn_global_cache_on };
