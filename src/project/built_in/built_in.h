/*
 * What some tools' caches need beyond the data in presets.yml. A cache names its code under `built-in`. Each
 * function may be NULL.
 */
#pragma once

#include "project/planner.h"

struct built_in {
	const char *name;

	/* Adds the names of more files that must be the same, and may set `reads_system`. */
	bool (*add_to_key)(struct planner *planner, struct planned *cache, struct strings *files,
			   struct error *error);

	bool (*add_variables)(struct planner *planner, struct planned *cache, struct error *error);

	/* False, with a reason that can follow "since", if the install does more than make the tree. */
	bool (*may_skip_install)(struct planner *planner, const struct planned *cache,
				 struct error *obstacle);

	bool (*before_restore)(struct planner *planner, struct planned *cache, struct error *error);

	/* Adds to `withheld` what would make the next job differ. False, with the reason, to save nothing. */
	bool (*before_save)(struct planner *planner, struct planned *cache, struct error *objection);
};

extern const struct built_in built_in_bun, built_in_bundler, built_in_cargo, built_in_ccache,
	built_in_composer, built_in_deno, built_in_go, built_in_maven, built_in_mypy, built_in_next,
	built_in_node, built_in_nuget, built_in_pip, built_in_pixi, built_in_pnpm, built_in_poetry,
	built_in_pre_commit, built_in_terraform, built_in_uv, built_in_zig;

/* NULL if there is none of that name. */
const struct built_in *built_in_find(const char *name);

/* The cache's code; if it names none, one whose functions are all NULL. */
const struct built_in *built_in_of(const struct planned *cache);

/* Gives the command "NAME=value", unless the job or the cache has set that variable already. */
void built_in_set_variable(struct planned *cache, const char *setting);

/* Adds the absolute paths of all that matches `glob` below any of the cache's paths. */
void built_in_match(const struct planner *planner, const struct planned *cache, const char *glob,
		    struct strings *paths);

/* NULL if the file cannot be read, or is no JSON. */
json_t *built_in_read_json(const struct planner *planner, const char *path);
