#include "sources/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/machine.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/checkout/git.h"
#include "cachepipe/fs/path/path.h"
#include "sources/outputs.h"

/* The sources that a thread takes at a time. */
#define GRAIN 64

struct walk {
	struct source_list *list;
	const struct site *site;
	const char *root;
	struct git_names ignored;
};

/* Takes `path` over, even on failure. */
static bool add_source(struct source_list *list, char *path, size_t parent, bool is_directory,
		       struct error *error)
{
	if (!path || !array_grow(list)) {
		free(path);
		return fail_memory(error);
	}
	list->items[list->count] = (struct source){ .path = path,
						    .parent = parent,
						    .end = list->count + 1,
						    .kind = is_directory ? ENTRY_DIRECTORY : ENTRY_FILE };
	list->count++;
	return strlen(path) <= NAME_LIMIT ||
	       fail(error, ERROR_FAILED, "the path of the source %s is longer than %d bytes", path,
		    NAME_LIMIT);
}

static void drop_last(struct source_list *list)
{
	free(list->items[--list->count].path);
}

static bool is_left_out(const struct walk *walk, const char *path)
{
	const char *leaf = name_leaf(path);

	return strcmp(leaf, ".git") == 0 || outputs_is_own_name(leaf) || site_leaves_out(walk->site, path) ||
	       git_names_have(&walk->ignored, path_within(path, walk->root));
}

static bool walk_directory(struct walk *walk, size_t index, struct error *error);

static bool add_child(struct walk *walk, size_t parent, const struct listing_item *item, struct error *error)
{
	struct source_list *list = walk->list;
	size_t index = list->count;
	char *path = name_join(list->items[parent].path, item->name);

	if (path && is_left_out(walk, path)) {
		free(path);
		return true;
	}
	if (!add_source(list, path, parent, item->is_directory, error))
		return false;
	return list->items[index].kind != ENTRY_DIRECTORY || walk_directory(walk, index, error);
}

static bool digest_names(const struct source_list *list, size_t index, struct error *error)
{
	struct source *directory = &list->items[index];
	struct digester digester;

	digester_begin(&digester);
	for (size_t child = index + 1; child < directory->end; child = list->items[child].end) {
		const char *leaf = name_leaf(list->items[child].path);

		digester_add(&digester, leaf, strlen(leaf) + 1);
	}
	return digester_end(&digester, directory->digest, error);
}

/* Adds what lies below the source that was added last. A directory that cannot be listed has no digest. */
static bool walk_directory(struct walk *walk, size_t index, struct error *error)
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

	bool ok = cancel_check(walk->site->job->cancel, error);
	size_t count = children.count;

	listing_sort(&children);
	for (size_t i = 0; ok && i < count; i++)
		ok = add_child(walk, index, &children.items[i], error);
	listing_free(&children);
	list->items[index].end = list->count;

	/* A directory that only leads to outputs is one itself, and a new checkout will not have it. */
	bool holds_only_outputs = count > 0 && list->count == index + 1 && list->items[index].parent != index;

	if (ok && holds_only_outputs) {
		drop_last(list);
		return true;
	}
	return ok && digest_names(list, index, error);
}

static bool walk_root(struct source_list *list, const struct site *site, const char *root,
		      struct error *error)
{
	const struct job *job = site->job;
	struct walk walk = { .list = list, .site = site, .root = root };
	struct error refusal;

	if (site_leaves_out(site, root)) {
		warning(job->warnings, "--sources: %s has no sources, since all of it is cached", root);
		return true;
	}
	if (!git_list_ignored(root, &walk.ignored, job->cancel, &refusal)) {
		if (!cancel_check(job->cancel, error))
			return false;
		warning(job->warnings, "no source in %s is taken as ignored, since git cannot tell: %s", root,
			refusal.message);
	}

	size_t index = list->count;
	bool ok = add_source(list, strdup(root), index, true, error) && walk_directory(&walk, index, error);

	git_names_free(&walk.ignored);
	return ok;
}

/* A file that cannot be read, or that is not the one that was examined, is left without a digest. */
static bool digest_file(struct source *source, struct source_place place, const struct cancel *cancel,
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

static bool digest_link(struct source *source, struct source_place place, struct error *error)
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

static bool examine(void *context, struct source *source, struct source_place place, struct error *error)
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

bool source_list_take(struct source_list *list, const struct site *site, struct error *error)
{
	for (size_t i = 0; i < site->roots.count; i++)
		if (!walk_root(list, site, site->roots.items[i].path, error))
			return false;
	return source_list_visit(list, site->job, NULL, examine, site->job->cancel, error) &&
	       cancel_check(site->job->cancel, error);
}

void source_list_free(struct source_list *list)
{
	while (list->count > 0)
		drop_last(list);
	free(list->items);
	*list = (struct source_list){ 0 };
}

struct source *source_list_find(const struct source_list *list, const char *path)
{
	if (list->count == 0)
		return NULL;
	return bsearch((const void *)&path, list->items, list->count, sizeof(struct source),
		       name_compare_indirect);
}

struct visit {
	const struct source_list *list;
	bool (*is_wanted)(void *context, const struct source *source);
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
		struct source *source = &visit->list->items[i];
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

bool source_list_visit(const struct source_list *list, const struct job *job,
		       bool (*is_wanted)(void *context, const struct source *source), source_visitor *visitor,
		       void *context, struct error *error)
{
	struct visit visit = { list, is_wanted, visitor, context, directory_open(AT_FDCWD, "/") };
	unsigned workers = job->workers ? job->workers : machine_cores();

	if (visit.top < 0)
		return fail_errno(error, "cannot open /");

	bool ok = thread_loop(list->count, GRAIN, workers, job->cancel, visit_share, &visit, error);

	io_close(visit.top);
	return ok;
}

bool source_is_current(const struct source *source, struct source_place place)
{
	struct stat status;

	if (place.directory < 0 || fstatat(place.directory, place.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;

	const struct stamp now = stamp_of(&status);

	return memcmp(&now, &source->stamp, sizeof(now)) == 0;
}
