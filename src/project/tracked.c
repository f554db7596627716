/*
 * Keeping --auto off the files that git tracks. Each becomes an exclusion, which a save, a restore and
 * --clean all honour. The exclusions are part of the key, so an archive is only ever restored where the same
 * names are tracked as when it was saved, and cannot hold a file where the checkout has a directory.
 */
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

/* Each exclusion is in the key's facts. A PATH with more tracked files is git's, and is dropped. */
#define MOST_EXCLUSIONS 256

bool tracked_list(struct planner *planner, struct error *error)
{
	struct cancel *cancel = planner->context.cancel;

	if (!planner->top || git_list_tracked(planner->top, &planner->tracked, cancel, error))
		return true;
	if (!cancel_check(cancel, error))
		return false;
	warning(planner->context.warnings,
		"cannot tell which files git tracks, so no path that is already in the checkout is restored: "
		"%s",
		error->message);
	planner->git_failed = true;
	return true;
}

/* Whether a tracked file is alone in its directory, and there only so that git keeps that. */
static bool is_placeholder(const struct git_names *tracked, size_t index)
{
	const char *name = tracked->items[index];

	if (!text_ends_with(name, "/.gitkeep") && !text_ends_with(name, "/.keep") &&
	    !text_ends_with(name, "/.gitignore"))
		return false;

	AUTO_FREE char *directory = text_copy_part(name, (size_t)(name_leaf(name) - 1 - name));

	return git_names_first_below(tracked, directory) == index &&
	       (index + 1 == tracked->count || !name_within(tracked->items[index + 1], directory));
}

bool tracked_any_in(const struct planner *planner, const char *path)
{
	const char *name = planner->top ? path_within(path, planner->top) : NULL;
	const struct git_names *tracked = &planner->tracked;
	size_t first = name ? git_names_first_below(tracked, name) : tracked->count;

	if (first == tracked->count)
		return false;
	return !is_placeholder(tracked, first) || strchr(name_within(tracked->items[first], name), '/');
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

/* These two add an exclusion for each tracked file in a PATH, until there are too many. */

static void exclude_matches(const struct planner *planner, const char *resolved_glob, struct strings *found)
{
	for (size_t i = 0; i < planner->tracked.count && found->count <= MOST_EXCLUSIONS; i++) {
		AUTO_FREE char *file = name_join(planner->top, planner->tracked.items[i]);

		if (glob_covers(resolved_glob + 1, file))
			paths_exclude(planner, file, found);
	}
}

static void exclude_below(const struct planner *planner, const char *typed, const char *name,
			  struct strings *found)
{
	const struct git_names *tracked = &planner->tracked;

	for (size_t i = git_names_first_below(tracked, name);
	     i < tracked->count && found->count <= MOST_EXCLUSIONS; i++) {
		const char *rest = name_within(tracked->items[i], name);

		if (!rest)
			break;

		AUTO_FREE char *file = name_join(typed, rest);

		paths_exclude(planner, file, found);
	}
}

/* Adds the PATH to `kept`, and its exclusions to the cache, unless the PATH is git's. */
static bool spare_in(const struct planner *planner, struct planned *cache, const char *typed,
		     struct strings *kept, struct error *error)
{
	AUTO_FREE char *path = paths_resolve(planner, typed, error);
	CLEANUP(strings_free) struct strings found = { 0 };
	struct stat status;

	if (!path)
		return false;

	const char *name = path_within(path, planner->top);
	bool exists = lstat(path, &status) == 0, is_glob = !exists && pattern_is_glob(typed);
	bool is_above_checkout = !name && path_within(planner->top, path);
	bool is_tracked = !is_glob && name && git_names_have(&planner->tracked, name);

	if (planner->git_failed && planner->request.purpose == PLAN_TO_RESTORE && name && (exists || is_glob))
		return fail(error, ERROR_FAILED, "%s may hold files that git tracks", typed);
	if (is_glob)
		exclude_matches(planner, path, &found);
	else if (name)
		exclude_below(planner, typed, name, &found);
	if (name && strcmp(name, ".") == 0) {
		AUTO_FREE char *repository = name_join(typed, ".git");

		paths_exclude(planner, repository, &found);
	}
	if (!is_above_checkout && !is_tracked && found.count <= MOST_EXCLUSIONS) {
		strings_add(kept, typed);
		strings_add_all(&cache->excludes, &found);
	} else if (cache->spec->fields[FIELD_PATHS].line) {
		warning(planner->context.warnings,
			"%s: leaving out %s: git tracks it, or more than %d files in it", cache->name, typed,
			MOST_EXCLUSIONS);
	}
	return true;
}

/* A directory with a placeholder may turn out to be a build directory, which is found only after the key is
 * made. */
static void exclude_placeholders(const struct planner *planner, struct planned *cache)
{
	for (size_t i = 0; i < planner->tracked.count; i++) {
		AUTO_FREE char *file = is_placeholder(&planner->tracked, i)
					       ? name_join(planner->top, planner->tracked.items[i])
					       : NULL;

		if (file && path_within(file, planner->places.work.resolved))
			paths_exclude(planner, file, &cache->excludes);
	}
}

bool tracked_spare(const struct planner *planner, struct planned *cache, struct error *error)
{
	if (!planner->top)
		return true;

	CLEANUP(strings_free) struct strings wanted = cache->paths;

	cache->paths = (struct strings){ 0 };
	for (size_t i = 0; i < wanted.count; i++)
		if (!spare_in(planner, cache, wanted.items[i], &cache->paths, error))
			return false;
	if (spec_text(cache->spec, FIELD_FOUND_BY))
		exclude_placeholders(planner, cache);
	if (cache->paths.count == 0)
		choose_set_aside(cache, PLANNED_NEEDLESS, "git tracks its paths");
	return true;
}

bool tracked_keep_ignored(const struct planner *planner, struct spec *spec, struct error *error)
{
	struct strings *paths = &spec->fields[FIELD_PATHS].values, kept = { 0 };
	AUTO_FREE char *directory = paths_directory(planner, spec);

	for (size_t i = 0; i < paths->count; i++) {
		AUTO_FREE char *question = text_printf("check-ignore %s/", paths->items[i]);
		AUTO_FREE char *answer = git_ask(directory, question, planner->context.cancel, error);

		if (answer)
			strings_add(&kept, paths->items[i]);
	}
	strings_free(paths);
	*paths = kept;
	return cancel_check(planner->context.cancel, error);
}

bool tracked_refuse_leftovers(const struct planner *planner, const struct planned *cache, struct error *error)
{
	CLEANUP(git_names_free) struct git_names ignored = { 0 };
	AUTO_FREE char *directory = paths_directory(planner, cache->spec);

	if (!git_list_ignored(directory, &ignored, planner->context.cancel, error))
		return false;
	for (size_t i = 0; i < ignored.count; i++)
		if (!paths_cover(spec_list(cache->spec, FIELD_PATHS), ignored.items[i]))
			return fail(error, ERROR_FAILED,
				    "%s may be an output that no cache holds (list the outputs in " PLAN_FILE
				    ")",
				    ignored.items[i]);
	return true;
}
