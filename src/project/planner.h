/* What the steps of making a plan share. Each step takes one cache further; plan.c has their order. */
#pragma once

#include "cachepipe/checkout/git.h"
#include "cachepipe/fs/path/place.h"
#include "cachepipe/key/key.h"
#include "cachepipe/project/plan.h"
#include "project/config/config.h"
#include "project/expand.h"

struct planner {
	const struct plan_request *request;
	struct plan *plan;
	struct places places;
	struct tools tools;
	struct key_context context;

	struct strings files; /* All in the project but for those in ignored directories, once listed. */
	bool has_files;

	char *top;                /* Of the checkout, resolved; NULL outside one. */
	struct git_names tracked; /* Relative to `top`. */
	bool git_failed;          /* In a checkout, so what is tracked is not known. */
};

/* Where the cache's tools run, as a new string. */
char *planner_directory(const struct planner *planner, const struct spec *spec, struct error *error);

/*
 * Adds `text`, a path, glob or "!RULE" that is relative to `directory`, as it is spelled from the working
 * directory. `anchor` starts a rule that has a directory in it, and replaces its "!". False if out of memory.
 */
bool planner_add_relative(const struct planner *planner, const char *directory, const char *text,
			  const char *anchor, struct strings *list);

/* files.c: the project's own files. */

/* Lists `planner->files`, in the order of base/name.h, unless that is done. */
bool files_list(struct planner *planner, struct error *error);

/* Whether a name lies in a hidden directory, or one that by custom holds other people's code or test data. */
bool files_is_foreign(const char *name);

/* Sets `first` to the first of `names` that exists in a directory of the project, or to NULL. */
bool files_first(const struct planner *planner, const char *directory, const struct strings *names,
		 const char **first, struct error *error);

/*
 * Sets `found` if the file has any of `texts` in it, or there are none. One that cannot be read has nothing.
 */
bool files_hold(const struct planner *planner, const char *directory, const char *name,
		const struct strings *texts, bool *found, struct error *error);

/* presets.c */

/* Free them whatever the result. */
bool presets_load(struct configs *presets, struct error *error);

/* Adds a preset's caches. `use` is the entry of the user's file, or what it would be. */
bool presets_add(struct planner *planner, const struct config *preset, const struct spec *use,
		 struct specs *specs, struct error *error);

/* The same for the preset that `use` names. */
bool presets_use(struct planner *planner, const struct spec *use, struct specs *specs, struct error *error);

/* detect.c */

/* Adds the caches of every preset that the project's files imply. */
bool detect_presets(struct planner *planner, struct specs *specs, struct error *error);

/* paths.c */

/*
 * Fills in `paths`, `excludes`, `sources` and `clean`. Unless `may_ask`, leaves out what needs a tool's
 * answer.
 */
bool paths_find(struct planner *planner, struct planned *cache, bool may_ask, struct error *error);

/* The absolute path that a PATH or a glob stands for, without symlinks, as a new string. */
char *paths_resolve(const struct planner *planner, const char *typed, struct error *error);

/* overlap.c */

/*
 * Two caches that held one file would be restored over each other. Of two that were detected the later is
 * left out; in a file that is a mistake.
 */
bool overlap_check(struct planner *planner, struct error *error);

/* tracked.c */

/* Finds the checkout's top, and what git tracks there. Where git fails, that is a warning. */
bool tracked_list(struct planner *planner, struct error *error);

/* Takes the files that git tracks out of the cache: by an exclusion each, or by dropping a PATH. */
bool tracked_spare(const struct planner *planner, struct planned *cache, struct error *error);

/* Drops those of the spec's paths, which are directories, that git does not ignore. */
bool tracked_keep_ignored(const struct planner *planner, struct spec *spec, struct error *error);

/*
 * Fails if the cache's directory has ignored files outside its paths. They may be outputs of an earlier
 * build, which would look fresh once the sources' times went back.
 */
bool tracked_refuse_leftovers(const struct planner *planner, const struct planned *cache,
			      struct error *error);

/* keys.c */

/* Fills in the key and the fallbacks, from the paths and all that the spec names. */
bool keys_make(struct planner *planner, struct planned *cache, struct error *error);
