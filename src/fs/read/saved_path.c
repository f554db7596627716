#include "cachepipe/fs/read/saved_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/marker.h"
#include "cachepipe/fs/write/stage_dir.h"
#include "fs/path/listing.h"

bool sources_leave_out(const struct sources *sources, const char *name, bool is_directory)
{
	return text_starts_with(name_leaf(name), DRAFT_PREFIX) ||
	       pattern_rules_judge(sources->excludes, name, is_directory) == PATTERN_IGNORED;
}

/* The same for a name that no walk has led to. */
static bool is_covered(const struct sources *sources, const char *name, bool is_directory)
{
	return text_starts_with(name_leaf(name), DRAFT_PREFIX) ||
	       pattern_rules_cover(sources->excludes, name, strlen(name), is_directory);
}

static void free_source(struct source *source)
{
	free(source->name);
	free(source->path);
	free(source->spelled);
}

static bool add_source(struct sources *sources, const char *name, const char *path, const char *spelled,
		       mode_t mode, struct error *error)
{
	if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode)) {
		warning(sources->warnings, "skipping %s: it is a socket, FIFO or device", spelled);
		return true;
	}
	if (!name_is_valid(name))
		return fail(error, ERROR_FAILED, "cannot save %s: its name is longer than %d bytes", spelled,
			    NAME_LIMIT);

	struct source source = {
		.name = strdup(name),
		.kind = S_ISDIR(mode)   ? ENTRY_DIRECTORY
			: S_ISREG(mode) ? ENTRY_FILE
					: ENTRY_SYMLINK,
		.path = strdup(path),
		.spelled = strdup(spelled),
	};

	if (!source.name || !source.path || !source.spelled || !array_grow(sources)) {
		free_source(&source);
		return fail_memory(error);
	}
	sources->items[sources->count++] = source;
	return true;
}

static bool is_own(const struct sources *sources, const char *path)
{
	for (size_t i = 0; i < sources->own->count; i++)
		if (path_within(path, sources->own->items[i]))
			return true;
	return false;
}

/* A glob is matched below its top, which is the only part where symlinks are followed. */
struct search {
	struct sources *sources;
	const char *glob;
	char *top, *top_spelled, *top_path;
	struct strings pending; /* Directories, by name. */
	bool matched;
};

static bool consider(struct search *search, const char *name, bool is_directory, struct error *error)
{
	struct sources *sources = search->sources;

	if (is_covered(sources, name, is_directory) ||
	    name_is_reserved(name) != name_is_reserved(search->top))
		return true;
	if (!pattern_match(search->glob, name))
		return !is_directory || !pattern_may_match_below(search->glob, name) ||
		       strings_add(&search->pending, name) || fail_memory(error);

	char *path = name_join(search->top_path, name_within(name, search->top));
	char *spelled = name_join(search->top_spelled, name_within(name, search->top));
	struct stat status;
	bool ok = (path && spelled) || fail_memory(error);

	search->matched = true;
	if (ok && !is_own(sources, path))
		ok = lstat(path, &status) == 0
			     ? add_source(sources, name, path, spelled, status.st_mode, error)
			     : errno == ENOENT || fail_errno(error, "cannot read %s", spelled);
	free(spelled);
	free(path);
	return ok;
}

static bool search_directory(struct search *search, const char *name, struct error *error)
{
	struct listing listing = { 0 };
	char *path = name_join(search->top_path, name_within(name, search->top));
	int fd = path ? directory_open(AT_FDCWD, path) : -1;
	bool ok = (fd >= 0 && listing_read(&listing, fd)) || errno == ENOENT || errno == ENOTDIR ||
		  fail_errno(error, "cannot search %s", path ? path : name);

	for (size_t i = 0; ok && i < listing.count; i++) {
		char *child = name_join(name, listing.items[i].name);

		ok = child ? consider(search, child, listing.items[i].is_directory, error)
			   : fail_memory(error);
		free(child);
	}
	io_close(fd);
	free(path);
	listing_free(&listing);
	return ok;
}

static bool add_glob(struct sources *sources, const struct places *places, const char *glob, bool *found,
		     struct error *error)
{
	struct search search = { .sources = sources, .glob = glob, .top = places_glob_top(glob) };
	bool ok = (search.top && strings_add(&search.pending, search.top)) || fail_memory(error);

	ok = ok && (search.top_spelled = places_path(places, search.top, error));
	if (ok && !(search.top_path = path_resolve(search.top_spelled)))
		ok = fail_errno(error, "cannot search %s", search.top_spelled);
	while (ok && search.pending.count > 0) {
		char *name = search.pending.items[--search.pending.count];

		ok = cancel_check(sources->cancel, error) && search_directory(&search, name, error);
		free(name);
	}
	*found = search.matched;
	strings_free(&search.pending);
	free(search.top_path);
	free(search.top_spelled);
	free(search.top);
	return ok;
}

static bool add_named(struct sources *sources, const struct places *places, const char *name, bool *found,
		      struct error *error)
{
	char *spelled = places_path(places, name, error);
	char *path = spelled ? path_resolve(spelled) : NULL;
	struct stat status;
	bool ok = true;

	*found = path && lstat(path, &status) == 0;
	if (!*found)
		ok = spelled &&
		     (errno == ENOENT || errno == ENOTDIR || fail_errno(error, "cannot read %s", spelled));
	else if (is_own(sources, path))
		warning(sources->warnings, "skipping %s: it is cachepipe's own store or output", spelled);
	else if (is_covered(sources, name, S_ISDIR(status.st_mode)))
		warning(sources->warnings, "skipping %s: it is excluded", spelled);
	else
		ok = add_source(sources, name, path, spelled, status.st_mode, error);
	free(path);
	free(spelled);
	return ok;
}

/* A name such as "app/[id]" is taken as it stands where it exists, and as a glob where it does not. */
static bool add_path(struct sources *sources, const struct places *places, const char *typed,
		     struct error *error)
{
	struct strings names = { 0 };
	bool found = false;
	bool ok = places_names(places, typed, &names, error) &&
		  (strings_add(&sources->asked, names.items[0]) || fail_memory(error)) &&
		  add_named(sources, places, names.items[0], &found, error);

	if (ok && !found && pattern_is_glob(names.items[0]))
		ok = add_glob(sources, places, names.items[0], &found, error);
	if (ok && !found)
		warning(sources->warnings, "nothing to save at '%s'", typed);
	strings_free(&names);
	return ok;
}

/* Of two for one path, the one that was named comes first: a wildcard would not have followed it. */
static int compare_spelled(const void *a, const void *b)
{
	const struct source *left = a, *right = b;
	int order = name_compare(left->spelled, right->spelled);

	if (order == 0)
		order = (left->kind == ENTRY_SYMLINK) - (right->kind == ENTRY_SYMLINK);
	return order != 0 ? order : name_compare(left->name, right->name);
}

static void drop_nested(struct sources *sources)
{
	size_t kept = 1;

	qsort(sources->items, sources->count, sizeof(struct source), compare_spelled);
	for (size_t i = 1; i < sources->count; i++) {
		struct source *inner = &sources->items[i];
		const struct source *outer = &sources->items[kept - 1];

		if (!path_within(inner->spelled, outer->spelled)) {
			sources->items[kept++] = *inner;
			continue;
		}
		if (strcmp(inner->spelled, outer->spelled) != 0 && !path_within(inner->path, outer->path))
			warning(sources->warnings,
				"not saving what %s leads to: no symlink within %s is followed",
				inner->spelled, outer->spelled);
		free_source(inner);
	}
	sources->count = kept;
	qsort(sources->items, sources->count, sizeof(struct source), name_compare_indirect);
}

static bool are_siblings(const char *a, const char *b)
{
	size_t length = (size_t)(name_leaf(a) - a);

	return length == (size_t)(name_leaf(b) - b) && memcmp(a, b, length) == 0;
}

bool sources_find(struct sources *sources, const struct places *places, const struct strings *paths,
		  struct error *error)
{
	for (size_t i = 0; i < paths->count; i++)
		if (!add_path(sources, places, paths->items[i], error))
			return false;
	if (sources->count > 0)
		drop_nested(sources);
	return true;
}

/* The walk finds the markers within each; a glob's thousands of matches share what is above them. */
bool sources_check_above(const struct sources *sources, struct error *error)
{
	for (size_t i = 0; i < sources->count; i++)
		if ((i == 0 || !are_siblings(sources->items[i].path, sources->items[i - 1].path)) &&
		    !marker_check(sources->items[i].path, ERROR_FAILED, error))
			return false;
	return true;
}

void sources_free(struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		free_source(&sources->items[i]);
	free(sources->items);
	strings_free(&sources->asked);
	sources->items = NULL;
	sources->count = sources->capacity = 0;
}
