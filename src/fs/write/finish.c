#include "cachepipe/fs/write/finish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/fs/path/directory.h"
#include "fs/write/remove.h"

/* Items that one thread takes at a time: enough to be worth starting one for. */
#define GRAIN 128

static bool finish_large_file(int at, const char *leaf, const struct entry *entry)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };
	int fd = openat(at, leaf, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	/* Only a file that ends in a hole is still short. */
	bool ok = fd >= 0 && fstat(fd, &status) == 0 &&
		  ((uint64_t)status.st_size == entry->size || ftruncate(fd, (off_t)entry->size) == 0) &&
		  fchmod(fd, entry->mode) == 0 && futimens(fd, times) == 0;

	io_close(fd);
	return ok;
}

static bool finish_large_files(void *context, size_t first, size_t end, struct error *error)
{
	const struct stage_dir *stage_dir = context;
	struct cursor cursor = { 0 };
	bool ok = true;

	for (size_t i = first; ok && i < end; i++) {
		const struct entry *entry = &stage_dir->large_files.items[i].entry;
		const char *leaf;
		int at = directory_seek(&cursor, stage_dir->tree, entry->name, false, &leaf);

		ok = (at >= 0 && finish_large_file(at, leaf, entry)) ||
		     stage_dir_fail(stage_dir, entry->name, error);
	}
	directory_leave(&cursor);
	return ok;
}

/* A link that is made loses its `link`. One to a link that is not made yet is left for the `last` pass. */
static bool make_hardlinks(const struct stage_dir *stage_dir, size_t first, size_t end, bool last,
			   struct error *error)
{
	struct cursor from = { 0 }, to = { 0 };
	bool ok = true;

	for (size_t i = first; ok && i < end; i++) {
		struct entry *entry = &stage_dir->hardlinks.items[i].entry;
		const char *from_leaf, *to_leaf;

		if (!entry->link)
			continue;

		int to_fd = directory_seek(&to, stage_dir->tree, entry->name, false, &to_leaf);
		int from_fd =
			to_fd < 0 ? -1
				  : directory_seek(&from, stage_dir->tree, entry->link, false, &from_leaf);

		if (from_fd >= 0 && linkat(from_fd, from_leaf, to_fd, to_leaf, 0) == 0)
			entry->link = NULL;
		else if (errno != ENOENT)
			ok = stage_dir_fail(stage_dir, entry->name, error);
		else if (last)
			ok = fail(error, ERROR_CORRUPT,
				  "the archive is damaged: '%s' is a hard link to '%s', which is not in it",
				  entry->name, entry->link);
	}
	directory_leave(&from);
	directory_leave(&to);
	return ok;
}

static bool try_hardlinks(void *context, size_t first, size_t end, struct error *error)
{
	return make_hardlinks(context, first, end, false, error);
}

static bool finish_files(struct stage_dir *stage_dir, unsigned workers, const struct cancel *cancel,
			 struct error *error)
{
	bool ok = thread_loop(stage_dir->large_files.count, GRAIN, workers, cancel, finish_large_files,
			      stage_dir, error) &&
		  thread_loop(stage_dir->hardlinks.count, GRAIN, workers, cancel, try_hardlinks, stage_dir,
			      error) &&
		  make_hardlinks(stage_dir, 0, stage_dir->hardlinks.count, true, error);

	stage_dir_clear(&stage_dir->large_files);
	stage_dir_clear(&stage_dir->hardlinks);
	return ok;
}

/* The hard links so far must get the earlier file, as they do from tar. */
bool finish_make_way(struct stage_dir *stage_dir, const struct entry *entry, const struct cancel *cancel,
		     struct error *error)
{
	const char *leaf;

	if (strcmp(entry->name, ".") == 0)
		return true;
	if (!finish_files(stage_dir, 1, cancel, error))
		return false;

	int at = directory_open_parent(stage_dir->tree, entry->name, &leaf);
	bool ok = at >= 0 && (unlinkat(at, leaf, 0) == 0 || errno == ENOENT ||
			      (errno == EISDIR &&
			       (entry->kind == ENTRY_DIRECTORY || unlinkat(at, leaf, AT_REMOVEDIR) == 0)));

	io_close(at);
	stage_dir->rewritten = true;
	return ok || stage_dir_fail(stage_dir, entry->name, error);
}

static bool remove_unwanted(struct stage_dir *stage_dir, const struct cancel *cancel, struct error *error)
{
	for (size_t i = 0; i < stage_dir->unwanted.count; i++) {
		const struct entry *entry = &stage_dir->unwanted.items[i].entry;
		const char *leaf;
		int at = directory_open_parent(stage_dir->tree, entry->name, &leaf);
		bool ok = at < 0 ? errno == ENOENT
				 : remove_tree(at, leaf, leaf, entry->kind == ENTRY_DIRECTORY,
					       &(struct removal){ .cancel = cancel });

		io_close(at);
		stage_dir->rewritten = true;
		if (!ok)
			return cancel_check(cancel, error) && stage_dir_fail(stage_dir, entry->name, error);
	}
	return true;
}

bool finish_directory(int fd, const struct entry *entry, unsigned present)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	return utimensat(fd, ".", times, 0) == 0 &&
	       (entry->mode == present || directory_chmod(fd, entry->mode));
}

static bool finish_staged_directory(const struct stage_dir *stage_dir, const struct entry *entry,
				    struct error *error)
{
	int fd = directory_open(stage_dir->tree, entry->name);
	bool ok = fd >= 0 ? finish_directory(fd, entry, 0777 & ~stage_dir->mask)
			  : stage_dir->rewritten && (errno == ENOENT || errno == ENOTDIR);

	io_close(fd);
	return ok || stage_dir_fail(stage_dir, entry->name, error);
}

static bool finish_searchable_directories(void *context, size_t first, size_t end, struct error *error)
{
	const struct stage_dir *stage_dir = context;

	for (size_t i = first; i < end; i++) {
		const struct entry *entry = &stage_dir->directories.items[i].entry;

		if (entry->mode & S_IXUSR && !finish_staged_directory(stage_dir, entry, error))
			return false;
	}
	return true;
}

static int compare_deferred(const void *a, const void *b)
{
	const struct deferred_item *left = a, *right = b;
	int order = name_compare(left->entry.name, right->entry.name);

	return order != 0 ? order : (left->order > right->order) - (left->order < right->order);
}

static void keep_latest(struct deferred *list)
{
	size_t kept = 0;

	if (list->count > 1)
		qsort(list->items, list->count, sizeof(*list->items), compare_deferred);
	for (size_t i = 0; i < list->count; i++) {
		if (i + 1 < list->count &&
		    strcmp(list->items[i].entry.name, list->items[i + 1].entry.name) == 0)
			free((char *)list->items[i].entry.name);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
}

bool finish_stage_dir(struct stage_dir *stage_dir, unsigned workers, const struct cancel *cancel,
		      struct error *error)
{
	struct deferred *directories = &stage_dir->directories;

	keep_latest(directories);
	if (!finish_files(stage_dir, workers, cancel, error) || !remove_unwanted(stage_dir, cancel, error) ||
	    !thread_loop(directories->count, GRAIN, workers, cancel, finish_searchable_directories, stage_dir,
			 error))
		return false;

	/* Order matters only to those that shut their owner out: they come last, deepest first. */
	for (size_t i = directories->count; i-- > 0;) {
		const struct entry *entry = &directories->items[i].entry;

		if (!(entry->mode & S_IXUSR) && !finish_staged_directory(stage_dir, entry, error))
			return false;
	}
	return true;
}

const struct entry *finish_find_directory(const struct stage_dir *stage_dir, const char *name)
{
	const struct deferred *list = &stage_dir->directories;

	return list->count
		       ? bsearch(&name, list->items, list->count, sizeof(*list->items), name_compare_indirect)
		       : NULL;
}
