#include "cachepipe/fs/read/saved_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/glob.h"
#include "cachepipe/fs/path/path.h"
#include "fs/read/watch.h"
#include "fs/share/marker.h"

/* Whether the name is that of a restore's stage directory or marker. */
static bool belongs_to_a_restore(const char *name)
{
	return text_starts_with(name_leaf(name), STAGE_DIR_PREFIX) ||
	       strcmp(name_leaf(name), MARKER_NAME) == 0;
}

static bool is_left_out_by_caller(const struct saved_paths *saved_paths, const char *name, bool is_directory)
{
	return saved_paths->leaves_out &&
	       saved_paths->leaves_out(saved_paths->leaves_out_context, name, is_directory);
}

bool saved_paths_leave_out(const struct saved_paths *saved_paths, const char *name, bool is_directory)
{
	return belongs_to_a_restore(name) ||
	       pattern_rules_judge(saved_paths->excludes, name, is_directory) == PATTERN_IGNORED ||
	       is_left_out_by_caller(saved_paths, name, is_directory);
}

/* Whether a name that no walk has led to is excluded, itself or with a directory above it. */
static bool is_covered(const struct saved_paths *saved_paths, const char *name, bool is_directory)
{
	return belongs_to_a_restore(name) ||
	       pattern_rules_cover(saved_paths->excludes, name, strlen(name), is_directory);
}

bool saved_paths_skip_unreadable(const struct saved_paths *saved_paths, const char *path)
{
	if (!saved_paths->skip_unreadable || (errno != EACCES && errno != EPERM))
		return false;
	warning(saved_paths->warnings, "skipping %s: it cannot be read", path);
	return true;
}

static bool is_skipped_as_unreadable(const struct saved_paths *saved_paths, const char *path, mode_t mode)
{
	return saved_paths->skip_unreadable && !S_ISLNK(mode) &&
	       access(path, S_ISDIR(mode) ? R_OK | X_OK : R_OK) != 0 &&
	       saved_paths_skip_unreadable(saved_paths, path);
}

static void free_saved_path(struct saved_path *saved_path)
{
	free(saved_path->name);
	free(saved_path->path);
	free(saved_path->spelled);
}

static bool add_saved_path(struct saved_paths *saved_paths, const char *name, const char *path,
			   const char *spelled, const struct stat *status, bool is_match, struct error *error)
{
	mode_t mode = status->st_mode;

	if (is_skipped_as_unreadable(saved_paths, path, mode))
		return true;
	if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode)) {
		warning(saved_paths->warnings, "skipping %s: it is a socket, FIFO or device", spelled);
		return true;
	}
	if (!name_is_valid(name))
		return fail(error, ERROR_FAILED, "cannot save %s: its name is longer than %d bytes", spelled,
			    NAME_LIMIT);
	if (is_left_out_by_caller(saved_paths, name, S_ISDIR(mode)))
		return true;

	*array_add(saved_paths) = (struct saved_path){
		.name = text_copy(name),
		.kind = S_ISDIR(mode)   ? ENTRY_DIRECTORY
			: S_ISREG(mode) ? ENTRY_FILE
					: ENTRY_SYMLINK,
		.path = text_copy(path),
		.spelled = text_copy(spelled),
		.is_match = is_match,
		.mtime = status->st_mtim,
	};
	return true;
}

static bool is_own(const struct saved_paths *saved_paths, const char *path)
{
	for (size_t i = 0; i < saved_paths->own->count; i++)
		if (path_within(path, saved_paths->own->items[i]))
			return true;
	return false;
}

/* A glob is matched below its top, which is the only part where symlinks are followed. */
struct glob_search {
	struct saved_paths *saved_paths;
	char *top, *top_spelled, *top_path;
	struct glob glob;
	struct glob_walk walk;
	bool matched;
};

static bool add_match(struct glob_search *search, const char *name, const char *relative, struct error *error)
{
	const char *path = buffer_text(&search->walk.path);
	AUTO_FREE char *spelled = name_join(search->top_spelled, relative);
	struct stat status;

	search->matched = true;
	if (is_own(search->saved_paths, path))
		return true;
	if (lstat(path, &status) != 0)
		return errno == ENOENT || fail_errno(error, "cannot read %s", spelled);
	return add_saved_path(search->saved_paths, name, path, spelled, &status, true, error);
}

static bool visit(void *context, glob_steps matched, bool is_directory, struct error *error)
{
	struct glob_search *search = context;
	const char *relative = path_within(buffer_text(&search->walk.path), search->top_path);
	AUTO_FREE char *name = name_join(search->top, relative);

	if (is_covered(search->saved_paths, name, is_directory) ||
	    name_is_reserved(name) != name_is_reserved(search->top))
		return true;
	if (glob_is_complete(&search->glob, matched))
		return add_match(search, name, relative, error);
	return !is_directory || glob_list(&search->walk, glob_inside(&search->glob, matched), error);
}

static bool may_skip(void *context, const char *path)
{
	const struct glob_search *search = context;

	return saved_paths_skip_unreadable(search->saved_paths, path);
}

static bool search_below_top(struct glob_search *search, const struct places *places, const char *glob,
			     struct error *error)
{
	search->top_spelled = places_path(places, search->top, error);
	if (!search->top_spelled || !glob_parse(&search->glob, name_within(glob, search->top), glob, error))
		return false;
	search->top_path = path_resolve(search->top_spelled);
	if (!search->top_path)
		return fail_errno(error, "cannot search %s", search->top_spelled);
	search->walk = (struct glob_walk){ .glob = &search->glob,
					   .cancel = search->saved_paths->cancel,
					   .purpose = "",
					   .visit = visit,
					   .may_skip = may_skip,
					   .context = search };
	if (strcmp(search->top_path, "/") != 0)
		buffer_printf(&search->walk.path, "%s", search->top_path);
	return glob_list(&search->walk, GLOB_FIRST_STEP, error);
}

static bool add_glob(struct saved_paths *saved_paths, const struct places *places, const char *glob,
		     bool *found, struct error *error)
{
	struct glob_search search = { .saved_paths = saved_paths, .top = places_glob_top(glob) };
	bool ok = search_below_top(&search, places, glob, error);

	*found = search.matched;
	buffer_free(&search.walk.path);
	glob_free(&search.glob);
	free(search.top_path);
	free(search.top_spelled);
	free(search.top);
	return ok;
}

static bool add_named(struct saved_paths *saved_paths, const struct places *places, const char *name,
		      bool *found, struct error *error)
{
	AUTO_FREE char *spelled = places_path(places, name, error);

	if (!spelled)
		return false;

	AUTO_FREE char *path = saved_paths->no_follow ? path_resolve_parent(spelled) : path_resolve(spelled);
	struct stat status;

	*found = path && lstat(path, &status) == 0;
	if (!*found)
		return errno == ENOENT || errno == ENOTDIR ||
		       saved_paths_skip_unreadable(saved_paths, spelled) ||
		       fail_errno(error, "cannot read %s", spelled);
	if (is_own(saved_paths, path))
		warning(saved_paths->warnings, "skipping %s: it is cachepipe's own store or output", spelled);
	else if (is_covered(saved_paths, name, S_ISDIR(status.st_mode)))
		warning(saved_paths->warnings, "skipping %s: it is excluded", spelled);
	else
		return add_saved_path(saved_paths, name, path, spelled, &status, false, error);
	return true;
}

/* A name such as "app/[id]" is taken as it stands where it exists, and as a glob where it does not. */
static bool add_path(struct saved_paths *saved_paths, const struct places *places, const char *typed,
		     struct error *error)
{
	CLEANUP(strings_free) struct strings names = { 0 };
	bool found = false;

	if (!places_names(places, typed, &names, error))
		return false;
	strings_add(&saved_paths->asked, names.items[0]);
	if (!add_named(saved_paths, places, names.items[0], &found, error))
		return false;
	if (!found && pattern_is_glob(names.items[0]) &&
	    !add_glob(saved_paths, places, names.items[0], &found, error))
		return false;
	if (!found && !saved_paths->may_be_missing)
		warning(saved_paths->warnings, "nothing to save at '%s'", typed);
	return true;
}

/*
 * Where a symlink was both named and matched, the named one comes first, since only that has been followed.
 */
static int compare_spelled(const void *a, const void *b)
{
	const struct saved_path *left = a, *right = b;
	int order = name_compare(left->spelled, right->spelled);

	if (order == 0)
		order = (left->kind == ENTRY_SYMLINK) - (right->kind == ENTRY_SYMLINK);
	return order != 0 ? order : name_compare(left->name, right->name);
}

static void drop_nested(struct saved_paths *saved_paths)
{
	size_t kept = 1;

	qsort(saved_paths->items, saved_paths->count, sizeof(struct saved_path), compare_spelled);
	for (size_t i = 1; i < saved_paths->count; i++) {
		struct saved_path *inner = &saved_paths->items[i];
		const struct saved_path *outer = &saved_paths->items[kept - 1];

		if (!path_within(inner->spelled, outer->spelled)) {
			saved_paths->items[kept++] = *inner;
			continue;
		}
		if (strcmp(inner->spelled, outer->spelled) != 0 && !path_within(inner->path, outer->path))
			warning(saved_paths->warnings,
				"not saving what %s leads to: no symlink within %s is followed",
				inner->spelled, outer->spelled);
		free_saved_path(inner);
	}
	saved_paths->count = kept;
	qsort(saved_paths->items, saved_paths->count, sizeof(struct saved_path), name_compare_indirect);
}

bool saved_paths_find(struct saved_paths *saved_paths, const struct places *places,
		      const struct strings *paths, struct error *error)
{
	for (size_t i = 0; i < paths->count; i++)
		if (!add_path(saved_paths, places, paths->items[i], error))
			return false;
	if (saved_paths->count > 0)
		drop_nested(saved_paths);
	return true;
}

/* Looks for a restore's marker at or above each saved path. The walk finds those further down. */
static bool find_marker(const struct saved_paths *saved_paths, struct marker_search *search,
			struct error *error)
{
	for (size_t i = 0; !search->directory && i < saved_paths->count; i++)
		if (!marker_search(search, saved_paths->items[i].path, error))
			return false;
	return true;
}

bool saved_paths_find_settled(struct saved_paths *saved_paths, const struct places *places,
			      const struct strings *paths, struct error *error)
{
	for (;;) {
		struct marker_search search = { 0 };

		if (!saved_paths_find(saved_paths, places, paths, error) ||
		    !find_marker(saved_paths, &search, error))
			return false;
		if (!search.directory)
			return true;

		bool has_waited = search.is_live ? marker_wait(search.directory, saved_paths->cancel, error)
						 : marker_fail(search.directory, ERROR_PARTIAL, error);

		free(search.directory);
		if (!has_waited)
			return false;
		saved_paths_free(saved_paths);
	}
}

void saved_paths_watch(struct saved_paths *saved_paths)
{
	saved_paths->watch = watch_new(saved_paths);
}

bool saved_paths_check_unmoved(struct saved_paths *saved_paths, struct error *error)
{
	struct marker_search search = { 0 };

	if (!saved_paths->watch)
		return true;

	/* Markers first: a restore that has ended by then has left its traces for the watch to find. */
	bool ok = find_marker(saved_paths, &search, error);

	if (search.directory)
		ok = fail(error, ERROR_CHANGED, "a restore began in %s while it was being saved",
			  search.directory);
	ok = ok && watch_check(saved_paths->watch, error);
	free(search.directory);
	watch_free(saved_paths->watch);
	saved_paths->watch = NULL;
	return ok;
}

void saved_paths_free(struct saved_paths *saved_paths)
{
	for (size_t i = 0; i < saved_paths->count; i++)
		free_saved_path(&saved_paths->items[i]);
	watch_free(saved_paths->watch);
	saved_paths->watch = NULL;
	free(saved_paths->items);
	strings_free(&saved_paths->asked);
	saved_paths->items = NULL;
	saved_paths->count = saved_paths->capacity = 0;
}
