/*
 * A glob is a plain base, which is opened as it stands, and then steps of one component each. The walk
 * carries the set of steps that could come next, so it lists each directory once however many `**` there are.
 */
#include "cachepipe/key/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/home.h"
#include "cachepipe/fs/path/ignore.h"
#include "cachepipe/fs/path/pattern.h"

/* A set of steps is the bits of a word. */
#define MOST_STEPS 63
#define STEP(index) (UINT64_C(1) << (index))

struct search {
	struct buffer base; /* Unquoted. It ends in a slash, unless it is empty or the whole glob. */
	const char *steps[MOST_STEPS];
	size_t step_count;
	uint64_t globstars, wildcards;
	uint64_t wary; /* The wildcards from the first `**` on. */

	struct buffer path; /* Absolute: where the walk is. */
	size_t start_length;
	struct key_ignore ignore;

	const struct cancel *cancel;
	struct strings *names;
};

char *key_files_path(const char *name, const char *directory, struct error *error)
{
	if (text_starts_with(name, "~/"))
		return home_expand(name, error);

	char *path = *name == '/' ? strdup(name) : text_printf("%s/%s", directory, name);

	if (!path)
		(void)fail_memory(error);
	return path;
}

static bool extend_base(struct buffer *base, const char *component, bool is_last)
{
	for (; *component; component++) {
		component += component[0] == '\\' && component[1];
		if (!buffer_append(base, component, 1))
			return false;
	}
	return is_last || buffer_append(base, "/", 1);
}

static void add_step(struct search *search, const char *component)
{
	uint64_t step = STEP(search->step_count);

	search->steps[search->step_count++] = component;
	if (strlen(component) >= 2 && !component[strspn(component, "*")])
		search->globstars |= step;
	if (pattern_is_glob(component))
		search->wildcards |= step;
	if (search->globstars)
		search->wary |= search->wildcards & step;
}

/* Cuts `rest`, a copy of `glob`, into the base and the steps. */
static bool parse_glob(struct search *search, const char *glob, char *rest, struct error *error)
{
	if (*rest == '/' && !buffer_append(&search->base, "/", 1))
		return fail_memory(error);
	while (rest) {
		const char *component = strsep(&rest, "/");

		if (!*component && !rest)
			return fail(error, ERROR_USAGE,
				    "the glob '%s' names directories (write '%s**' for their files)", glob,
				    glob);
		if (!*component || strcmp(component, ".") == 0)
			continue;
		if (search->step_count == 0 && !pattern_is_glob(component)) {
			if (!extend_base(&search->base, component, !rest))
				return fail_memory(error);
		} else if (strcmp(component, "..") == 0) {
			return fail(error, ERROR_USAGE, "the glob '%s' has '..' after a wildcard", glob);
		} else if (search->step_count == MOST_STEPS) {
			return fail(error, ERROR_USAGE, "the glob '%s' has more than %d components", glob,
				    MOST_STEPS);
		} else {
			add_step(search, component);
		}
	}
	return true;
}

/* A symlink may dangle or loop, and anything may vanish. */
static bool is_absent(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

static bool is_never_entered(const char *name)
{
	return strcmp(name, ".git") == 0 || strcmp(name, "node_modules") == 0 ||
	       text_starts_with(name, ".cachepipe");
}

/* Which of `steps` match `name`. */
static uint64_t matching(const struct search *search, uint64_t steps, const char *name)
{
	if (is_never_entered(name))
		steps &= ~search->wary;
	for (size_t i = 0; i < search->step_count; i++)
		if (steps & STEP(i) && !pattern_match(search->steps[i], name))
			steps &= ~STEP(i);
	return steps;
}

/* Adds the steps after any `**`, which may match nothing. */
static uint64_t widened(const struct search *search, uint64_t steps)
{
	for (size_t i = 0; i + 1 < search->step_count; i++)
		steps |= (steps & search->globstars & STEP(i)) << 1;
	return steps;
}

static bool list_directory(const char *path, struct strings *entries, struct error *error)
{
	DIR *directory = opendir(*path ? path : "/");
	const struct dirent *entry;

	if (!directory)
		return is_absent() || fail_errno(error, "cannot list %s for the key", path);
	for (errno = 0; (entry = readdir(directory)); errno = 0)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    !strings_add(entries, entry->d_name))
			break;

	bool ok = (!entry && errno == 0) || fail_errno(error, "cannot list %s for the key", path);

	closedir(directory);
	return ok;
}

static bool walk(struct search *search, uint64_t steps, struct error *error);

/* Looks at the entry that `search->path` names, which the steps in `matched` have matched. */
static bool visit(struct search *search, uint64_t matched, struct error *error)
{
	const uint64_t last = STEP(search->step_count - 1);
	const char *path = buffer_text(&search->path);
	struct stat status;

	if (lstat(path, &status) != 0)
		return is_absent() || fail_errno(error, "cannot examine %s for the key", path);

	bool is_link = S_ISLNK(status.st_mode);

	if (is_link && !(matched & (last | ~search->wildcards)))
		return true;
	if (is_link && stat(path, &status) != 0)
		return is_absent() || fail_errno(error, "cannot follow %s for the key", path);
	if (S_ISREG(status.st_mode) && matched & last)
		return strings_addf(search->names, "%s%s", buffer_text(&search->base),
				    path + search->start_length + 1) ||
		       fail_memory(error);
	if (!S_ISDIR(status.st_mode))
		return true;
	if (is_link)
		matched &= ~search->wildcards;
	if (matched & search->wary && key_ignore_covers(&search->ignore, path))
		matched &= ~search->wary;

	uint64_t next = (matched & search->globstars) | (matched & ~last) << 1;

	return !next || walk(search, next, error);
}

static bool walk(struct search *search, uint64_t steps, struct error *error)
{
	struct buffer *path = &search->path;
	struct strings entries = { 0 };
	size_t length = path->size;
	bool ok = cancel_check(search->cancel, error) && list_directory(buffer_text(path), &entries, error) &&
		  (!search->wary || key_ignore_enter(&search->ignore, buffer_text(path), error));

	steps = widened(search, steps);
	for (size_t i = 0; ok && i < entries.count; i++) {
		uint64_t matched = matching(search, steps, entries.items[i]);

		path->size = length;
		if (matched)
			ok = (buffer_printf(path, "/%s", entries.items[i]) || fail_memory(error)) &&
			     visit(search, matched, error);
	}
	if (ok && search->wary)
		key_ignore_leave(&search->ignore);
	strings_free(&entries);
	return ok;
}

static const char *without_root(const char *path)
{
	return strcmp(path, "/") == 0 ? "" : path;
}

static bool find_below(struct search *search, const char *base, const char *directory, struct error *error)
{
	char *real = realpath(base, NULL);

	if (!real)
		return is_absent() || fail_errno(error, "cannot examine %s for the key", base);

	const char *start = without_root(real);

	search->start_length = strlen(start);

	bool ok =
		(buffer_append(&search->path, start, search->start_length) || fail_memory(error)) &&
		(!search->wary || key_ignore_begin(&search->ignore, without_root(directory), start, error)) &&
		walk(search, STEP(0), error);

	free(real);
	return ok;
}

static bool find_one(struct search *search, const char *path, struct error *error)
{
	const char *name = buffer_text(&search->base);
	struct stat status;

	if (stat(path, &status) != 0)
		return is_absent() || fail_errno(error, "cannot examine %s for the key", path);
	if (S_ISDIR(status.st_mode))
		return fail(error, ERROR_USAGE, "cannot hash '%s': it is a directory (add /** for its files)",
			    *name ? name : ".");
	return !S_ISREG(status.st_mode) || strings_add(search->names, name) || fail_memory(error);
}

bool key_files_find(const char *glob, const char *directory, const struct key_context *context,
		    struct strings *names, struct error *error)
{
	struct search search = { .cancel = context->cancel, .names = names };
	char *copy = strdup(glob);
	char *base = NULL;
	bool ok = (copy || fail_memory(error)) && parse_glob(&search, glob, copy, error) &&
		  (base = key_files_path(buffer_text(&search.base), directory, error)) &&
		  (search.step_count ? find_below(&search, base, directory, error)
				     : find_one(&search, base, error));

	key_ignore_free(&search.ignore);
	buffer_free(&search.path);
	buffer_free(&search.base);
	free(base);
	free(copy);
	return ok;
}
