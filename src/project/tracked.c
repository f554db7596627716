/*
 * Keeping --auto off the files that git tracks. Each becomes an exclusion, which a save, a restore and
 * --clean all honour. The exclusions are part of the key, so an archive is only ever restored where the same
 * names are tracked as when it was saved, and cannot hold a file where the checkout has a directory.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

/* Every entry is held against every exclusion. A PATH with more tracked files is git's, and is dropped. */
#define MOST_EXCLUSIONS 256

/*
 * The nearest directory that has a .git, as a new string; or NULL, which `*ok` tells from a lack of memory.
 */
static char *find_top(const char *directory, bool *ok)
{
	char *top = strdup(directory);
	struct stat status;

	for (*ok = top != NULL; *ok; path_to_parent(top)) {
		char *marker = name_join(top, ".git");
		bool found = marker && lstat(marker, &status) == 0;

		*ok = marker != NULL;
		free(marker);
		if (found)
			return top;
		if (strcmp(top, "/") == 0)
			break;
	}
	free(top);
	return NULL;
}

bool tracked_list(struct planner *planner, struct error *error)
{
	struct cancel *cancel = planner->request->cancel;
	bool ok;

	planner->top = find_top(planner->places.work.resolved, &ok);
	if (!ok)
		return fail_memory(error);
	if (!planner->top || git_list_tracked(planner->top, &planner->tracked, cancel, error))
		return true;
	if (!cancel_check(cancel, error))
		return false;
	warning(planner->request->warnings,
		"cannot tell which files git tracks, so no path that is already in the checkout is restored: "
		"%s",
		error->message);
	planner->git_failed = true;
	return true;
}

/* Adds an exclusion for `rest` below `start`, both taken as they stand. */
static bool exclude(struct strings *excludes, const char *start, const char *rest)
{
	bool has_start = *start == '/' || text_starts_with(start, "~/") || text_starts_with(start, "../");
	char *path = text_printf("%s%s/%s", has_start ? "" : "./", start, rest);
	char *quoted = path ? pattern_quote(path, strlen(path)) : NULL;
	size_t length = quoted ? strlen(quoted) : 0;

	/* A rule loses its trailing spaces, unless the last is quoted. */
	bool ends_in_space = length > 0 && quoted[length - 1] == ' ' && quoted[length - 2] != '\\';
	bool ok = quoted && strings_addf(excludes, "%.*s%s", (int)(length - ends_in_space), quoted,
					 ends_in_space ? "\\ " : "");

	free(quoted);
	free(path);
	return ok;
}

/* Whether `glob` matches `name` or a directory above it. `name` is changed for a moment. */
static bool glob_covers(const char *glob, char *name)
{
	for (char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';

		bool matches = pattern_match(glob, name + 1);

		*slash = '/';
		if (matches)
			return true;
	}
	return pattern_match(glob, name + 1);
}

/* Adds an exclusion for each tracked file in the PATH, until there are too many. `path` is resolved. */
static bool exclude_matches(const struct planner *planner, const char *path, struct strings *found)
{
	bool ok = true;

	for (size_t i = 0; ok && i < planner->tracked.count && found->count <= MOST_EXCLUSIONS; i++) {
		char *file = name_join(planner->top, planner->tracked.items[i]);
		const char *in_work = file ? path_within(file, planner->places.work.resolved) : NULL;

		ok = file != NULL;
		if (ok && glob_covers(path + 1, file))
			ok = in_work ? exclude(found, ".", in_work)
				     : exclude(found, planner->top, planner->tracked.items[i]);
		free(file);
	}
	return ok;
}

static bool exclude_below(const struct planner *planner, const char *typed, const char *name,
			  struct strings *found)
{
	const struct git_names *tracked = &planner->tracked;
	bool ok = true;

	for (size_t i = git_names_first_below(tracked, name);
	     ok && i < tracked->count && found->count <= MOST_EXCLUSIONS; i++) {
		const char *rest = name_within(tracked->items[i], name);

		if (!rest)
			break;
		ok = exclude(found, typed, rest);
	}
	return ok;
}

static bool is_in_checkout_already(const struct planner *planner, const char *path, bool is_glob)
{
	struct stat status;

	return path_within(path, planner->top) && (is_glob || lstat(path, &status) == 0);
}

/* Sets `is_kept`, and for a PATH that is kept adds its exclusions. */
static bool spare_in(const struct planner *planner, struct planned *cache, const char *typed, bool *is_kept,
		     struct error *error)
{
	char *path = paths_resolve(planner, typed, error);
	struct strings found = { 0 };
	struct stat status;

	if (!path)
		return false;

	const char *name = path_within(path, planner->top);
	bool is_glob = pattern_is_glob(typed) && lstat(path, &status) != 0, ok = true;

	*is_kept = !path_within(planner->top, path) || name;
	if (planner->git_failed && planner->request->restores &&
	    is_in_checkout_already(planner, path, is_glob))
		ok = fail(error, ERROR_FAILED, "%s may hold files that git tracks", typed);
	else if (is_glob)
		ok = exclude_matches(planner, path, &found) || fail_memory(error);
	else if (name && git_names_have(&planner->tracked, name))
		*is_kept = false;
	else if (name)
		ok = exclude_below(planner, typed, name, &found) || fail_memory(error);
	if (ok && name && strcmp(name, ".") == 0)
		ok = exclude(&found, typed, ".git") || fail_memory(error);
	*is_kept = *is_kept && found.count <= MOST_EXCLUSIONS;
	for (size_t i = 0; ok && *is_kept && i < found.count; i++)
		ok = strings_add(&cache->excludes, found.items[i]) || fail_memory(error);
	strings_free(&found);
	free(path);
	return ok;
}

bool tracked_spare(const struct planner *planner, struct planned *cache, struct error *error)
{
	struct strings kept = { 0 };
	bool ok = true;

	if (!planner->top)
		return true;
	for (size_t i = 0; ok && i < cache->paths.count; i++) {
		const char *typed = cache->paths.items[i];
		bool is_kept = false;

		ok = spare_in(planner, cache, typed, &is_kept, error);
		if (ok && is_kept)
			ok = strings_add(&kept, typed) || fail_memory(error);
		else if (ok && cache->spec->fields[FIELD_PATHS].line)
			warning(planner->request->warnings,
				"%s: leaving out %s: git tracks it, or more than %d files in it", cache->name,
				typed, MOST_EXCLUSIONS);
	}
	strings_free(&cache->paths);
	cache->paths = kept;
	if (ok && kept.count == 0) {
		cache->state = PLANNED_NEEDLESS;
		error_set(&cache->trouble, ERROR_FAILED, "git tracks its paths");
	}
	return ok;
}

bool tracked_keep_ignored(const struct planner *planner, struct spec *spec, struct error *error)
{
	struct strings *paths = &spec->fields[FIELD_PATHS].values, kept = { 0 };
	struct cancel *cancel = planner->request->cancel;
	char *directory = planner_directory(planner, spec, error);
	bool ok = directory != NULL;

	for (size_t i = 0; ok && i < paths->count; i++) {
		char *question = text_printf("check-ignore %s/", paths->items[i]);
		char *answer = question ? git_ask(directory, question, cancel, error) : NULL;

		if (!question || (answer && !strings_add(&kept, paths->items[i])))
			ok = fail_memory(error);
		free(answer);
		free(question);
	}
	strings_free(paths);
	*paths = kept;
	free(directory);
	return ok && cancel_check(cancel, error);
}

static bool is_in_any(const char *name, const struct strings *directories)
{
	for (size_t i = 0; i < directories->count; i++)
		if (name_within(name, directories->items[i]))
			return true;
	return false;
}

bool tracked_refuse_leftovers(const struct planner *planner, const struct planned *cache, struct error *error)
{
	struct git_names ignored = { 0 };
	char *directory = planner_directory(planner, cache->spec, error);
	bool ok = directory && git_list_ignored(directory, &ignored, planner->request->cancel, error);

	for (size_t i = 0; ok && i < ignored.count; i++)
		if (!is_in_any(ignored.items[i], spec_list(cache->spec, FIELD_PATHS)))
			ok = fail(error, ERROR_FAILED,
				  "%s may be an output that no cache holds (list the outputs in " PLAN_FILE
				  ")",
				  ignored.items[i]);
	git_names_free(&ignored);
	free(directory);
	return ok;
}
