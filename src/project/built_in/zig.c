/*
 * Zig can be told to keep a project's own cache in its global one, as the usual way to set it up in CI does.
 */
#include <string.h>

#include "cachepipe/fs/path/path.h"
#include "project/built_in/built_in.h"

/* The project's cache has the results of tests and generators, which would then not run in the next job. */
static bool check_caches_are_apart(struct planner *planner, struct planned *cache, struct error *objection)
{
	AUTO_FREE char *typed = paths_expand_text(
		planner, cache->spec, "${zig --cache-dir:-${ZIG_LOCAL_CACHE_DIR:-.zig-cache}}", objection);
	CLEANUP(strings_free) struct strings spelled = { 0 };

	if (!typed)
		return false;
	paths_add_relative(planner, spec_directory(cache->spec), typed, "./", &spelled);

	AUTO_FREE char *local = paths_resolve(planner, spelled.items[0], objection);
	AUTO_FREE char *global = paths_resolve(planner, cache->paths.items[0], objection);

	if (!local || !global)
		return false;
	path_to_parent(global);
	return strcmp(local, global) != 0 ||
	       fail(objection, ERROR_FAILED, "%s is the project's own cache too, with its tests' results",
		    typed);
}

const struct built_in built_in_zig = { .name = "zig", .before_save = check_caches_are_apart };
