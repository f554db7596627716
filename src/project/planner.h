/* What the parts of making a plan share. Each part takes one cache further; plan.c has their order. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "cachepipe/checkout/git.h"
#include "cachepipe/fs/path/place.h"
#include "cachepipe/key/key.h"
#include "cachepipe/project/plan.h"
#include "project/config/config.h"
#include "project/expand.h"

struct planner {
	struct plan_request request;
	struct plan *plan;
	struct specs specs; /* One for each cache of the project, also those that --only passes over. */
	struct places places;
	struct tools tools;
	struct strings words; /* Of the command, and of any script in it. */
	struct key_context context;
	json_t *system_facts; /* NULL until a cache needs them; see facts.h. */
	bool has_command_run; /* The tools have been asked anew since. */

	struct strings files; /* All in the project but for those in ignored directories, once listed. */
	bool has_files;

	char *top;                /* Of the checkout, resolved; NULL outside one. */
	struct git_names tracked; /* Relative to `top`. */
	bool git_failed;          /* In a checkout, so what is tracked is not known. */
};

/* choose.c: which caches this job uses. */

/* Whether --only lets the cache through. */
bool choose_is_selected(const struct planner *planner, const struct spec *spec);

/* Whether one of the command's words, or a word of a script in one, is `word` or a path to it. */
bool choose_command_names(const struct planner *planner, const char *word);

/* Whether the command starts by deleting the installed tree, as `npm ci` does. */
bool choose_command_deletes(const struct planner *planner, const struct spec *spec);

/* Leaves the cache ready, or says why this job does not use it. */
void choose_use(struct planner *planner, struct planned *cache);

/* Takes the cache out of use, for the reason given. */
void choose_set_aside(struct planned *cache, enum planned_state state, const char *format, ...)
	PRINTF_LIKE(3);

/* files.c: the project's own files, and those in its caches. */

/* Lists `planner->files`, in the order of base/name.h, unless that is done. */
bool files_list(struct planner *planner, struct error *error);

/* Whether a name lies in a hidden directory, or one that by custom holds other people's code or test data. */
bool files_is_foreign(const char *name);

/* The first of `names` that exists in a directory of the project, or NULL. */
const char *files_first(const struct planner *planner, const char *directory, const struct strings *names);

/*
 * Replaces `content` with a file's, whose path is absolute or starts at the working directory. False if the
 * file cannot be read. Its access time stays, so reading a file of a cache does not count as using it.
 */
bool files_read(const struct planner *planner, const char *path, struct buffer *content);

/* Whether the file at an absolute path starts with these bytes. Its access time stays too. */
bool files_start_with(const char *path, const void *start, size_t size);

/* Replaces a file, whole, and makes the directories above it. */
bool files_write(const char *path, const char *text, mode_t mode, struct error *error);

/* Whether a file can be read, and holds `text`. */
bool files_hold(const struct planner *planner, const char *path, const char *text);

/*
 * Adds the absolute paths of the files and directories below `top`, an absolute path, that match `glob`. It
 * follows no symlink below `top`, and takes a directory that cannot be listed for empty.
 */
void files_match(const struct planner *planner, const char *top, const char *glob, struct strings *paths);

/* presets.c */

/* Free the presets whatever the result. */
bool presets_load(struct configs *presets, struct error *error);

/* NULL if there is no preset of that name. */
const struct config *presets_find(const struct configs *presets, const char *name);

/* Whether a file of the project meets the `if-text` or `if-line` of a preset or of one of its caches. */
bool presets_file_qualifies(const struct planner *planner, const struct spec *conditions, const char *name);

/*
 * Adds a preset's caches to the planner's. `use` is the entry of the user's file, or what that would be. If
 * it is `shared`, the project only joins the caches that all projects share.
 */
bool presets_add(struct planner *planner, const struct config *preset, const struct spec *use,
		 struct error *error);

/* The same for the preset that `use` names. */
bool presets_use(struct planner *planner, const struct configs *presets, const struct spec *use,
		 struct error *error);

/* detect.c */

/* Adds the caches of every preset that the project's files imply, unless `file` has it in that directory. */
bool detect_presets(struct planner *planner, const struct configs *presets, const struct specs *file,
		    struct error *error);

/* paths.c: from the paths that a spec writes to those of this agent. */

/* Where the cache's tools run, as a new string. */
char *paths_directory(const struct planner *planner, const struct spec *spec);

/*
 * Adds `text`, a path, glob or "!RULE" that is relative to `directory`, as it is spelled from the working
 * directory. `anchor` starts a rule that has a directory in it, and replaces its "!".
 */
void paths_add_relative(const struct planner *planner, const char *directory, const char *text,
			const char *anchor, struct strings *list);

/* Expands a text of the spec, as expand.h describes, into a new string. */
char *paths_expand_text(struct planner *planner, const struct spec *spec, const char *text,
			struct error *error);

/* Adds the values of a field to `list`, expanded and spelled from the working directory. */
bool paths_expand(struct planner *planner, const struct planned *cache, enum field field,
		  struct strings *list, struct error *error);

/* Fills in the cache's lists of paths. Unless it is ready, leaves out what needs a tool's answer. */
bool paths_find(struct planner *planner, struct planned *cache, struct error *error);

/* The way back from a relative directory, as a new string: "../.." for "a/b", and "." for ".". */
char *paths_way_up(const char *name);

/* Whether a name lies within one of the relative paths. */
bool paths_cover(const struct strings *paths, const char *name);

/* Adds the directories that hold the spec's `found-by` file now, unless its paths have them already. */
void paths_add_found(const struct planner *planner, struct planned *cache);

/* The absolute path that a PATH or a glob stands for, as a new string. */
char *paths_absolute(const struct planner *planner, const char *typed, struct error *error);

/* The same without symlinks. */
char *paths_resolve(const struct planner *planner, const char *typed, struct error *error);

/* Leaves out exactly `path`, which is absolute, or is spelled as a PATH is. */
void paths_exclude(const struct planner *planner, const char *path, struct strings *excludes);

/* overlap.c */

/* Sees to it that no file is in two caches, which would be restored over each other. */
bool overlap_settle(struct planner *planner, struct error *error);

/* tracked.c */

/* Finds the checkout's top, and what git tracks there. Where git fails, that is a warning. */
bool tracked_list(struct planner *planner, struct error *error);

/* Takes the files that git tracks out of the cache: by an exclusion each, or by dropping a PATH. */
bool tracked_spare(const struct planner *planner, struct planned *cache, struct error *error);

/* Whether git tracks more than a lone .gitkeep or the like in a directory, whose path is resolved. */
bool tracked_any_in(const struct planner *planner, const char *path);

/* Drops those of the spec's paths, which are directories, that git does not ignore. */
bool tracked_keep_ignored(const struct planner *planner, struct spec *spec, struct error *error);

/*
 * Fails if the cache's directory has ignored files outside its paths. They may be outputs of an earlier
 * build, which would look fresh once the sources' times went back.
 */
bool tracked_refuse_leftovers(const struct planner *planner, const struct planned *cache,
			      struct error *error);

/* keys.c */

/* Fills in the key, its facts and the fallbacks, from the paths and all that the spec names. */
bool keys_make(struct planner *planner, struct planned *cache, struct error *error);

/* Adds the names of the files that match the spec's `files` and `optional-files` now. */
bool keys_list_files(struct planner *planner, const struct planned *cache, struct strings *names,
		     struct error *error);

/* steps.c */

/* For a save: takes the key and the paths that the job's restore had. False if it had no such cache. */
bool steps_recall_restore(const struct planner *planner, struct planned *cache);

/* stale.c */

/*
 * For an installed tree in which nothing has changed since one of its key's files did, that file: what is
 * there was installed from an earlier one. Otherwise NULL.
 */
const char *stale_since(const struct planner *planner, const struct planned *cache);

/* When the checkout was made, which is about when the job began; 0 if that is not known. */
int64_t stale_checkout_time(const struct planner *planner);

/*
 * For results that were built against the system: whether all that their paths hold was made under the tools
 * of today's key. It notes the answer for later jobs, so call it before each restore.
 */
bool stale_check_results(const struct planner *planner, const struct planned *cache);
