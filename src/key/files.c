/*
 * A glob is a plain base, which is opened as it stands, and then steps, by which fs/path/glob.h walks.
 *
 * Symlinks that a wildcard meets are put off until all else has been walked, and then followed only where
 * they lead to something new. That ends every cycle, and a file keeps its plain name if it has one.
 */
#include "cachepipe/key/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/table.h"
#include "cachepipe/checkout/git.h"
#include "cachepipe/fs/path/glob.h"
#include "cachepipe/fs/path/ignore.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"

/* A symlink to a directory, which is yet to be followed. */
struct pending_link {
	char *path;
	glob_steps next;
};

struct file_search {
	const struct key_context *context;
	const char *directory; /* The working directory. Here and below, the root is "". */
	struct buffer base;    /* Unquoted. It ends in a slash, unless it is empty or the whole glob. */
	const char *start;     /* Where that leads, without symlinks. */
	struct glob glob;
	glob_steps wary; /* The wildcards from the first `**` on, which pass over what a restore may bring. */

	struct glob_walk walk;
	struct key_ignore ignore;
	struct table walked; /* For each directory, by device and inode, the steps that it was listed with. */
	struct {
		struct pending_link *items;
		size_t count, capacity;
	} links;
	bool is_behind_link;

	struct git_names tracked; /* Below `start`. Git is asked when the first ignored directory is met. */
	bool has_asked_git;

	struct strings *names;
};

char *key_files_path(const char *name, const char *directory, struct error *error)
{
	if (text_starts_with(name, "~/"))
		return home_expand(name, error);

	return *name == '/' ? text_copy(name) : text_printf("%s/%s", directory, name);
}

static void extend_base(struct buffer *base, const char *component, bool is_last)
{
	for (; *component; component++) {
		component += component[0] == '\\' && component[1];
		buffer_add(base, component, 1);
	}
	if (!is_last)
		buffer_add(base, "/", 1);
}

/* Cuts `rest`, a copy of `glob`, into the base and the steps. */
static bool parse(struct file_search *search, const char *glob, char *rest, struct error *error)
{
	if (!*glob || glob[strlen(glob) - 1] == '/')
		return fail(error, ERROR_USAGE,
			    "the glob '%s' names directories (write '%s**' for their files)", glob, glob);
	if (*rest == '/')
		buffer_add(&search->base, "/", 1);
	for (const char *copy = rest; rest;) {
		const char *component = strsep(&rest, "/");

		if (pattern_is_glob(component))
			return glob_parse(&search->glob, glob + (component - copy), glob, error);
		if (*component && strcmp(component, ".") != 0)
			extend_base(&search->base, component, !rest);
	}
	return true;
}

static glob_steps find_wary_steps(const struct glob *glob)
{
	glob_steps first_globstar = glob->globstars & -glob->globstars;

	return first_globstar ? glob->wildcards & ~(first_globstar - 1) : 0;
}

/*
 * Whether `errno` means that there is no file to hash. A symlink may dangle or loop, and anything may vanish.
 * A symlink may also lead to places that this user has no business in.
 */
static bool is_absent(const struct file_search *search)
{
	bool is_matching_wildcards = search->start != NULL;

	if (errno == EACCES)
		return search->is_behind_link || (is_matching_wildcards && search->context->skips_unreadable);
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

static bool is_never_entered(const char *leaf)
{
	return strcmp(leaf, ".git") == 0 || strcmp(leaf, "node_modules") == 0 ||
	       text_starts_with(leaf, ".cachepipe");
}

/* Where the walk is, relative to the start. */
static const char *here(const struct file_search *search)
{
	return buffer_text(&search->walk.path) + strlen(search->start) + 1;
}

static void add_name(struct file_search *search, const char *relative)
{
	strings_addf(search->names, "%s%s", buffer_text(&search->base), relative);
}

/* Takes `relative` if it is a regular file, or a symlink to one. */
static bool take(struct file_search *search, const char *relative, struct error *error)
{
	AUTO_FREE char *path = text_printf("%s/%s", search->start, relative);
	struct stat status;

	if (stat(path, &status) != 0)
		return is_absent(search) || fail_errno(error, "cannot examine %s for the key", path);
	if (S_ISREG(status.st_mode))
		add_name(search, relative);
	return true;
}

static bool ask_git(struct file_search *search, struct error *error)
{
	const struct key_context *context = search->context;
	struct error refusal;

	search->has_asked_git = true;
	if (!git_is_checkout(search->start) ||
	    git_list_tracked(search->start, &search->tracked, context->cancel, &refusal))
		return true;
	if (!cancel_check(context->cancel, error))
		return false;
	warning(context->warnings,
		"the key leaves out any file that is tracked in an ignored directory, since git cannot tell: "
		"%s",
		refusal.message);
	return true;
}

/* Whether the rest of the glob matches all of `relative`. */
static bool matches_rest(const struct glob *glob, glob_steps next, const char *relative)
{
	char leaf[NAME_COMPONENT_LIMIT + 1];

	for (;;) {
		size_t length = strcspn(relative, "/");

		if (length >= sizeof(leaf))
			return false;
		*(char *)mempcpy(leaf, relative, length) = '\0';

		glob_steps matched = glob_match(glob, next, leaf);

		if (relative[length] == '\0')
			return glob_is_complete(glob, matched);
		next = glob_inside(glob, matched);
		relative += length + 1;
	}
}

/* The walk is at an ignored directory, where only what git tracks counts. */
static bool take_tracked(struct file_search *search, glob_steps next, struct error *error)
{
	const struct git_names *tracked = &search->tracked;

	if (!search->has_asked_git && !ask_git(search, error))
		return false;
	for (size_t i = git_names_first_below(tracked, here(search)); i < tracked->count; i++) {
		const char *rest = name_within(tracked->items[i], here(search));

		if (!rest)
			break;
		if (matches_rest(&search->glob, next, rest) && !take(search, tracked->items[i], error))
			return false;
	}
	return true;
}

/* Lists the directory where the walk is. Behind a symlink, only with the steps that it has not yet seen. */
static bool enter(struct file_search *search, glob_steps next, struct error *error)
{
	const char *path = buffer_text(&search->walk.path);
	struct stat status;

	if (!next)
		return true;
	if (stat(*path ? path : "/", &status) != 0)
		return is_absent(search) || fail_errno(error, "cannot examine %s for the key", path);

	glob_steps *walked = table_at(&search->walked, status.st_dev, status.st_ino);

	if (!walked)
		return fail_memory(error);
	if (search->is_behind_link)
		next &= ~*walked;
	if (!next)
		return true;
	*walked |= next;
	if (search->wary && !key_ignore_enter(&search->ignore, path, error))
		return false;

	bool ok = glob_list(&search->walk, next, error);

	if (search->wary)
		key_ignore_leave(&search->ignore);
	return ok;
}

static bool visit_directory(struct file_search *search, glob_steps matched, struct error *error)
{
	const struct glob *glob = &search->glob;
	const char *path = buffer_text(&search->walk.path);
	bool is_ignored = (matched & search->wary) && key_ignore_covers(&search->ignore, path);

	if (is_ignored && !take_tracked(search, glob_inside(glob, matched & search->wary), error))
		return false;
	if (is_ignored || is_never_entered(name_leaf(path)))
		matched &= ~search->wary;
	return enter(search, glob_inside(glob, matched), error);
}

static void put_off(struct file_search *search, glob_steps next)
{
	char *path = text_copy(buffer_text(&search->walk.path));

	*array_add(&search->links) = (struct pending_link){ path, next };
}

/* The walk is at something that is no directory. Should it be a symlink to one, the glob goes on in there. */
static bool visit_link(struct file_search *search, glob_steps matched, struct error *error)
{
	const struct glob *glob = &search->glob;
	const char *path = buffer_text(&search->walk.path);
	glob_steps by_wildcard = search->context->follows_no_links ? 0 : matched & glob->wildcards;
	struct stat status;

	if (!glob_inside(glob, matched) || stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
		return true;
	if (key_ignore_covers(&search->ignore, path))
		by_wildcard &= ~search->wary;
	if (glob_inside(glob, by_wildcard))
		put_off(search, glob_inside(glob, by_wildcard));
	return enter(search, glob_inside(glob, matched & ~glob->wildcards), error);
}

static bool visit(void *context, glob_steps matched, bool is_directory, struct error *error)
{
	struct file_search *search = context;

	if (is_directory)
		return visit_directory(search, matched, error);
	if (is_never_entered(name_leaf(here(search))))
		matched &= ~search->wary;
	if (search->walk.is_at_regular_file) {
		if (glob_is_complete(&search->glob, matched))
			add_name(search, here(search));
		return true;
	}
	if (glob_is_complete(&search->glob, matched) && !take(search, here(search), error))
		return false;
	return visit_link(search, matched, error);
}

static bool may_skip(void *context, const char *path)
{
	(void)path;
	return is_absent(context);
}

static bool walk_from(struct file_search *search, const char *path, glob_steps next, struct error *error)
{
	search->walk.path.size = 0;
	buffer_add(&search->walk.path, path, strlen(path));
	key_ignore_free(&search->ignore);
	if (search->wary && !key_ignore_begin(&search->ignore, search->directory, path, error))
		return false;
	return enter(search, next, error);
}

/* A symlink to a directory above it is a cycle, and one into node_modules leads to what a restore brings. */
static bool is_worth_following(const struct file_search *search, const char *link)
{
	AUTO_FREE char *above = text_copy(link);

	path_to_parent(above);

	AUTO_FREE char *target = realpath(link, NULL);
	AUTO_FREE char *parent = realpath(above, NULL);

	bool is_cycle =
		!target || !parent || path_within(parent, target) || path_within(search->start, target);
	const char *inside = is_cycle ? NULL : path_within(target, search->start);
	bool is_restored = search->wary && inside && pattern_match("**/node_modules/**", inside);

	return !is_cycle && !is_restored;
}

static bool walk_all(struct file_search *search, struct error *error)
{
	bool ok = walk_from(search, search->start, GLOB_FIRST_STEP, error);

	search->is_behind_link = true;
	for (size_t i = 0; ok && i < search->links.count; i++) {
		const struct pending_link link = search->links.items[i];

		if (is_worth_following(search, link.path))
			ok = walk_from(search, link.path, link.next, error);
	}
	return ok;
}

static const char *without_root(const char *path)
{
	return strcmp(path, "/") == 0 ? "" : path;
}

static bool find_below(struct file_search *search, const char *base, struct error *error)
{
	char *real = realpath(base, NULL);

	if (!real)
		return is_absent(search) || fail_errno(error, "cannot examine %s for the key", base);
	search->start = without_root(real);
	search->wary = find_wary_steps(&search->glob);
	search->walk = (struct glob_walk){ .glob = &search->glob,
					   .cancel = search->context->cancel,
					   .purpose = " for the key",
					   .follows_links = true,
					   .visit = visit,
					   .may_skip = may_skip,
					   .context = search };

	bool ok = walk_all(search, error);

	free(real);
	return ok;
}

static bool find_one(struct file_search *search, const char *path, struct error *error)
{
	const char *name = buffer_text(&search->base);
	struct stat status;

	if (stat(path, &status) != 0)
		return is_absent(search) || fail_errno(error, "cannot examine %s for the key", path);
	if (S_ISDIR(status.st_mode))
		return fail(error, ERROR_USAGE, "cannot hash '%s': it is a directory (add /** for its files)",
			    *name ? name : ".");
	if (S_ISREG(status.st_mode))
		strings_add(search->names, name);
	return true;
}

static void free_search(struct file_search *search)
{
	for (size_t i = 0; i < search->links.count; i++)
		free(search->links.items[i].path);
	free(search->links.items);
	git_names_free(&search->tracked);
	table_free(&search->walked);
	key_ignore_free(&search->ignore);
	buffer_free(&search->walk.path);
	glob_free(&search->glob);
	buffer_free(&search->base);
}

bool key_files_find(const char *glob, const char *directory, const struct key_context *context,
		    struct strings *names, struct error *error)
{
	struct file_search search = { .context = context,
				      .directory = without_root(directory),
				      .names = names };
	AUTO_FREE char *copy = text_copy(glob);
	bool ok = parse(&search, glob, copy, error);
	AUTO_FREE char *base = ok ? key_files_path(buffer_text(&search.base), directory, error) : NULL;

	if (!base)
		ok = false;
	else if (search.glob.steps.count > 0)
		ok = find_below(&search, base, error);
	else
		ok = find_one(&search, base, error);
	free_search(&search);
	return ok;
}
