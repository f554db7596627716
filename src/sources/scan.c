/*
 * A scan has three stages. The scope says which directories hold sources, and which paths in them are
 * outputs. One thread then walks those directories for the names, and several threads read what it found.
 */
#include "sources/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/checkout/git.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/read/saved_path.h"

/* The sources that a thread takes at a time. */
#define GRAIN 64

/* Whether a name in a directory is one that cachepipe gives its own files. */
static bool is_own_name(const char *leaf)
{
	return text_starts_with(leaf, ".cachepipe-");
}

/* A directory that cannot be listed may hold anything, so it does not count as empty. */
static bool is_empty_directory(const char *path)
{
	struct listing listing = { 0 };
	bool is_empty = listing_read_path(&listing, path) || errno == ENOENT;

	for (size_t i = 0; is_empty && i < listing.count; i++)
		is_empty = is_own_name(listing.items[i].name);
	listing_free(&listing);
	return is_empty;
}

static void add_found(struct outputs *outputs, const struct saved_path *found, const char *top)
{
	if (found->kind != ENTRY_DIRECTORY || !is_empty_directory(found->path)) {
		outputs->exist = true;
		outputs->exist_outside_top |= !path_within(found->path, top);
	}
	strings_add(&outputs->paths, found->path);
	strings_add(&outputs->paths, found->spelled);
}

bool outputs_find(struct outputs *outputs, const struct places *places, const struct strings *typed,
		  const char *top, struct cancel *cancel, struct error *error)
{
	const struct pattern_rules no_rules = { 0 };
	const struct strings no_paths = { 0 };
	struct saved_paths found = { .excludes = &no_rules, .own = &no_paths, .cancel = cancel };
	bool ok = saved_paths_find(&found, places, typed, error);

	for (size_t i = 0; ok && i < found.count; i++)
		add_found(outputs, &found.items[i], top);
	for (size_t i = 0; ok && i < found.asked.count; i++) {
		AUTO_FREE char *path = places_path(places, found.asked.items[i], error);

		ok = path != NULL;
		if (ok)
			strings_add(&outputs->paths, path);
	}
	saved_paths_free(&found);
	return ok;
}

void outputs_free(struct outputs *outputs)
{
	strings_free(&outputs->paths);
}

static void free_root(struct source_root *root)
{
	free(root->path);
	free(root->name);
}

static bool add_root(struct source_scope *scope, const char *typed, struct error *error)
{
	CLEANUP(strings_free) struct strings names = { 0 };
	struct stat status;

	if (!*typed)
		return fail(error, ERROR_USAGE, "--sources is empty (is a variable unset?)");
	if (!places_names(&scope->common.places, typed, &names, error))
		return false;

	AUTO_FREE char *spelled = places_path(&scope->common.places, names.items[0], error);

	if (!spelled)
		return false;

	struct source_root *root = array_add(&scope->roots);

	root->name = text_copy(names.items[0]);
	root->path = path_resolve(spelled);
	if (!root->path || stat(root->path, &status) != 0)
		return fail(error, ERROR_USAGE, "--sources: cannot read %s: %m", typed);
	return S_ISDIR(status.st_mode) || fail(error, ERROR_USAGE, "--sources: %s is not a directory", typed);
}

static void drop_nested_roots(struct source_scope *scope)
{
	struct source_root *roots = scope->roots.items;
	size_t kept = 0;

	qsort(roots, scope->roots.count, sizeof(*roots), name_compare_indirect);
	for (size_t i = 0; i < scope->roots.count; i++) {
		if (kept > 0 && path_within(roots[i].path, roots[kept - 1].path))
			free_root(&roots[i]);
		else
			roots[kept++] = roots[i];
	}
	scope->roots.count = kept;
}

static void add_as_typed(struct strings *paths, const char *name)
{
	AUTO_FREE char *typed = name_typed(name);

	strings_add(paths, typed);
}

static bool spell_paths(struct source_scope *scope, const struct strings *asked, struct error *error)
{
	const struct strings *given = &scope->job->cache->paths;

	for (size_t i = 0; i < given->count; i++) {
		CLEANUP(strings_free) struct strings names = { 0 };

		if (!places_names(&scope->common.places, given->items[i], &names, error))
			return false;
		add_as_typed(&scope->paths, names.items[0]);
	}
	for (size_t i = 0; given->count == 0 && asked && i < asked->count; i++)
		add_as_typed(&scope->paths, asked->items[i]);
	if (scope->paths.count > 1)
		qsort(scope->paths.items, scope->paths.count, sizeof(char *), name_compare_indirect);
	return true;
}

bool source_scope_open(struct source_scope *scope, const struct job *job, const struct strings *asked,
		       struct error *error)
{
	*scope = (struct source_scope){ .job = job };
	if (!scope_find(&scope->common, job->agent, job->cache, STDOUT_FILENO, error))
		return false;
	for (size_t i = 0; i < job->cache->sources.count; i++)
		if (!add_root(scope, job->cache->sources.items[i], error))
			return false;
	drop_nested_roots(scope);
	return spell_paths(scope, asked, error);
}

void source_scope_free(struct source_scope *scope)
{
	for (size_t i = 0; i < scope->roots.count; i++)
		free_root(&scope->roots.items[i]);
	free(scope->roots.items);
	strings_free(&scope->paths);
	strings_free(&scope->left_out);
	scope_free(&scope->common);
}

bool source_scope_overlaps(const struct source_scope *scope, const char *path)
{
	const char *special = strpbrk(path, "*?[\\");
	size_t literal = special ? (size_t)(special - path) : 0;

	for (size_t i = 0; i < scope->roots.count; i++) {
		const char *root = scope->roots.items[i].path;

		if (path_within(path, root) || path_within(root, path) ||
		    (special && strncmp(path, root, literal) == 0))
			return true;
	}
	return false;
}

/* Picks those of the other caches' PATHs that could lie among the sources, without looking at the disk. */
static bool pick_nearby(const struct source_scope *scope, struct strings *nearby, struct error *error)
{
	const struct strings *others = &scope->job->cache->not_sources;

	for (size_t i = 0; i < others->count; i++) {
		CLEANUP(strings_free) struct strings names = { 0 };

		if (!places_names(&scope->common.places, others->items[i], &names, error))
			return false;

		AUTO_FREE char *path = places_path(&scope->common.places, names.items[0], error);

		if (!path)
			return false;
		if (source_scope_overlaps(scope, path))
			strings_add(nearby, others->items[i]);
	}
	return true;
}

/* Puts the paths in order and drops each that lies within another, so that the list can be searched. */
static void keep_topmost(struct strings *paths)
{
	size_t kept = 0;

	if (paths->count > 1)
		qsort(paths->items, paths->count, sizeof(char *), name_compare_indirect);
	for (size_t i = 0; i < paths->count; i++) {
		if (kept > 0 && path_within(paths->items[i], paths->items[kept - 1]))
			free(paths->items[i]);
		else
			paths->items[kept++] = paths->items[i];
	}
	paths->count = kept;
}

static bool complete_left_out(struct source_scope *scope, struct error *error)
{
	const struct places *places = &scope->common.places;
	CLEANUP(outputs_free) struct outputs outputs = { 0 };
	CLEANUP(strings_free) struct strings nearby = { 0 };

	if (!pick_nearby(scope, &nearby, error) ||
	    !outputs_find(&outputs, places, &scope->paths, "/", scope->job->agent->cancel, error) ||
	    !outputs_find(&outputs, places, &nearby, "/", scope->job->agent->cancel, error))
		return false;
	strings_add_all(&scope->left_out, &outputs.paths);
	strings_add_all(&scope->left_out, &scope->common.own);
	keep_topmost(&scope->left_out);
	return true;
}

bool source_scope_leaves_out(const struct source_scope *scope, const char *path)
{
	return name_find_top(path, scope->left_out.items, scope->left_out.count, sizeof(char *)) != NULL;
}

struct source_walk {
	struct source_list *list;
	const struct source_scope *scope;
	const char *root;
	struct git_names ignored;
};

/* Takes `path` over, even on failure. */
static bool add_source(struct source_list *list, char *path, size_t parent, bool is_directory,
		       struct error *error)
{
	struct source_file *source = array_add(list);

	*source = (struct source_file){ .path = path,
					.parent = parent,
					.end = list->count,
					.kind = is_directory ? ENTRY_DIRECTORY : ENTRY_FILE };
	return strlen(path) <= NAME_LIMIT ||
	       fail(error, ERROR_FAILED, "the path of the source %s is longer than %d bytes", path,
		    NAME_LIMIT);
}

static void drop_last(struct source_list *list)
{
	free(list->items[--list->count].path);
}

static bool is_left_out(const struct source_walk *walk, const char *path)
{
	const char *leaf = name_leaf(path);

	return strcmp(leaf, ".git") == 0 || is_own_name(leaf) || source_scope_leaves_out(walk->scope, path) ||
	       git_names_have(&walk->ignored, path_within(path, walk->root));
}

static bool walk_directory(struct source_walk *walk, size_t index, struct error *error);

static bool add_child(struct source_walk *walk, size_t parent, const struct listing_item *item,
		      struct error *error)
{
	struct source_list *list = walk->list;
	size_t index = list->count;
	char *path = name_join(list->items[parent].path, item->name);

	if (is_left_out(walk, path)) {
		free(path);
		return true;
	}
	if (!add_source(list, path, parent, item->is_directory, error))
		return false;
	return list->items[index].kind != ENTRY_DIRECTORY || walk_directory(walk, index, error);
}

static bool digest_names(const struct source_list *list, size_t index, struct error *error)
{
	struct source_file *directory = &list->items[index];
	struct digester digester;

	digester_begin(&digester);
	for (size_t child = index + 1; child < directory->end; child = list->items[child].end) {
		const char *leaf = name_leaf(list->items[child].path);

		digester_add(&digester, leaf, strlen(leaf) + 1);
	}
	return digester_end(&digester, directory->digest, error);
}

/* Adds what lies below the source that was added last. A directory that cannot be listed has no digest. */
static bool walk_directory(struct source_walk *walk, size_t index, struct error *error)
{
	struct source_list *list = walk->list;
	struct listing children = { 0 };

	if (!listing_read_path(&children, list->items[index].path)) {
		int cause = errno;

		listing_free(&children);
		errno = cause;
		return cause == EACCES || cause == ENOENT || cause == ENOTDIR ||
		       fail_errno(error, "cannot list the sources in %s", list->items[index].path);
	}

	bool ok = cancel_check(walk->scope->job->agent->cancel, error);
	size_t count = children.count;

	listing_sort(&children);
	for (size_t i = 0; ok && i < count; i++)
		ok = add_child(walk, index, &children.items[i], error);
	listing_free(&children);
	list->items[index].end = list->count;

	/* A directory that holds only outputs is an output itself: a new checkout will not have it. */
	bool holds_only_outputs = count > 0 && list->count == index + 1 && list->items[index].parent != index;

	if (ok && holds_only_outputs) {
		drop_last(list);
		return true;
	}
	return ok && digest_names(list, index, error);
}

static bool walk_root(struct source_list *list, const struct source_scope *scope, const char *root,
		      struct error *error)
{
	const struct agent *agent = scope->job->agent;
	struct source_walk walk = { .list = list, .scope = scope, .root = root };
	struct error refusal;

	if (source_scope_leaves_out(scope, root)) {
		warning(agent->warnings, "--sources: %s has no sources, since all of it is cached", root);
		return true;
	}
	if (!git_list_ignored(root, &walk.ignored, agent->cancel, &refusal)) {
		if (!cancel_check(agent->cancel, error))
			return false;
		warning(agent->warnings, "no source in %s is taken as ignored, since git cannot tell: %s",
			root, refusal.message);
	}

	size_t index = list->count;
	bool ok =
		add_source(list, text_copy(root), index, true, error) && walk_directory(&walk, index, error);

	git_names_free(&walk.ignored);
	return ok;
}

/* A file that cannot be read, or that has shrunk since it was examined, is left without a digest. */
static bool digest_file(struct source_file *source, struct source_place place, const struct cancel *cancel,
			struct error *error)
{
	int fd = openat(place.directory, place.leaf,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	uint64_t left = source->stamp.size;
	uint8_t chunk[64 * KIB];
	struct digester digester;

	if (fd < 0)
		return true;
	digester_begin(&digester);
	while (left > 0 && !cancel_raised(cancel)) {
		ssize_t size = io_read(fd, chunk, (size_t)least(left, sizeof(chunk)));

		if (size <= 0)
			break;
		digester_add(&digester, chunk, (size_t)size);
		left -= (uint64_t)size;
	}
	io_close(fd);

	bool ok = digester_end(&digester, source->digest, error);

	if (left > 0)
		memset(source->digest, 0, DIGEST_SIZE);
	return ok;
}

static bool digest_link(struct source_file *source, struct source_place place, struct error *error)
{
	char text[NAME_LIMIT + 1];
	ssize_t length = readlinkat(place.directory, place.leaf, text, sizeof(text));

	return length < 0 || digest_of(text, (size_t)length, source->digest, error);
}

static enum entry_kind kind_of(mode_t mode)
{
	if (S_ISREG(mode))
		return ENTRY_FILE;
	if (S_ISDIR(mode))
		return ENTRY_DIRECTORY;
	return S_ISLNK(mode) ? ENTRY_SYMLINK : ENTRY_SPECIAL;
}

static bool examine(void *context, struct source_file *source, struct source_place place, struct error *error)
{
	struct stat status;

	if (place.directory < 0 || fstatat(place.directory, place.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0) {
		source->kind = ENTRY_SPECIAL;
		return errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
		       fail_errno(error, "cannot examine the source %s", source->path);
	}
	source->kind = kind_of(status.st_mode);
	source->mode = status.st_mode & 0777;
	source->stamp = stamp_of(&status);
	source->is_hard_linked = source->kind != ENTRY_DIRECTORY && status.st_nlink > 1;
	if (source->kind == ENTRY_FILE)
		return digest_file(source, place, context, error);
	return source->kind != ENTRY_SYMLINK || digest_link(source, place, error);
}

bool source_list_scan(struct source_list *list, struct source_scope *scope, struct error *error)
{
	if (!complete_left_out(scope, error))
		return false;
	for (size_t i = 0; i < scope->roots.count; i++)
		if (!walk_root(list, scope, scope->roots.items[i].path, error))
			return false;
	return source_list_visit(list, scope->job->agent, NULL, examine, scope->job->agent->cancel, error) &&
	       cancel_check(scope->job->agent->cancel, error);
}

void source_list_free(struct source_list *list)
{
	while (list->count > 0)
		drop_last(list);
	free(list->items);
	*list = (struct source_list){ 0 };
}

struct source_file *source_list_find(const struct source_list *list, const char *path)
{
	if (list->count == 0)
		return NULL;
	return bsearch((const void *)&path, list->items, list->count, sizeof(struct source_file),
		       name_compare_indirect);
}

struct visit {
	const struct source_list *list;
	bool (*is_wanted)(void *context, const struct source_file *source);
	source_visitor *visitor;
	void *context;
	int top; /* The root of the file system. */
};

static bool visit_share(void *context, size_t first, size_t end, struct error *error)
{
	const struct visit *visit = context;
	struct cursor cursor = { 0 };
	bool ok = true;

	for (size_t i = first; ok && i < end; i++) {
		struct source_file *source = &visit->list->items[i];
		struct source_place place;

		if (visit->is_wanted && !visit->is_wanted(visit->context, source))
			continue;
		place.directory = directory_seek(&cursor, visit->top, path_within(source->path, "/"), false,
						 &place.leaf);
		ok = visit->visitor(visit->context, source, place, error);
	}
	directory_leave(&cursor);
	return ok;
}

bool source_list_visit(const struct source_list *list, const struct agent *agent,
		       bool (*is_wanted)(void *context, const struct source_file *source),
		       source_visitor *visitor, void *context, struct error *error)
{
	struct visit visit = { list, is_wanted, visitor, context, directory_open(AT_FDCWD, "/") };
	unsigned workers = agent->workers ? agent->workers : machine_cores();

	if (visit.top < 0)
		return fail_errno(error, "cannot open /");

	bool ok = thread_loop(list->count, GRAIN, workers, agent->cancel, visit_share, &visit, error);

	io_close(visit.top);
	return ok;
}

bool source_is_current(const struct source_file *source, struct source_place place)
{
	struct stat status;

	if (place.directory < 0 || fstatat(place.directory, place.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;

	const struct stamp now = stamp_of(&status);

	return memcmp(&now, &source->stamp, sizeof(now)) == 0;
}
