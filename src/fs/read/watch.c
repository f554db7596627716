#include "fs/read/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/protocol.h"

/* What a build may delete without harm: so many entries, or else this share of them. */
#define FEW 8
#define SMALL_SHARE 10

/* A tree that is being deleted would fill the log. */
#define VANISHED_SHOWN 20

struct listed {
	char *name;
	const struct saved_path *saved_path;
	struct timespec ctime;
	size_t names;
};

/* Of a saved path, or of all that globs matched. */
struct losses {
	uint64_t entries, directories; /* That the walk saw. */
	uint64_t missing;              /* Of those entries, at the end. */
	_Atomic uint64_t vanished;     /* Before they could be examined. */
	_Atomic uint64_t unseen; /* Directories that were deleted or emptied before they could be listed. */
};

struct watch {
	const struct saved_paths *saved_paths;
	struct timespec start;
	atomic_bool met_restored_file;
	_Atomic uint64_t vanished;
	struct table names; /* Of the directories in `items`. */
	struct listed *items;
	size_t count, capacity;
	struct losses losses[]; /* One for each saved path, and one for the globs. */
};

static struct timespec now(void)
{
	int64_t time = clock_wall();

	return (struct timespec){ .tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND) };
}

struct watch *watch_new(const struct saved_paths *saved_paths)
{
	struct watch *watch =
		memory_new(1, sizeof(*watch) + (saved_paths->count + 1) * sizeof(struct losses));

	watch->saved_paths = saved_paths;
	watch->start = now();
	return watch;
}

void watch_free(struct watch *watch)
{
	for (size_t i = 0; watch && i < watch->count; i++)
		free(watch->items[i].name);
	if (watch) {
		free(watch->items);
		table_free(&watch->names);
	}
	free(watch);
}

static struct losses *losses_of(struct watch *watch, const struct saved_path *saved_path)
{
	const struct saved_paths *all = watch->saved_paths;

	return &watch->losses[saved_path->is_match ? all->count : (size_t)(saved_path - all->items)];
}

static bool is_during_save(const struct watch *watch, struct timespec time)
{
	return !clock_before(time, watch->start) && !clock_before(now(), time);
}

/* For an empty directory: whether it was there before the save, and has changed since. */
static bool was_emptied(const struct watch *watch, int fd, const struct stat *status)
{
	struct timespec birth;

	return is_during_save(watch, status->st_mtim) && os_birth_time(fd, "", &birth) &&
	       clock_before(birth, watch->start);
}

bool watch_note_directory(struct watch *watch, const struct node *node, int fd, const struct stat *status,
			  size_t names)
{
	if (!watch)
		return true;

	/*
	 * A save may walk the tree several times. A directory's first listing shows all that it loses later.
	 */
	uint64_t *is_noted = table_at_name(&watch->names, node->entry.name, strlen(node->entry.name));

	if (!is_noted || *is_noted)
		return is_noted != NULL;
	*is_noted = true;

	struct losses *losses = losses_of(watch, node->saved_path);

	if (!array_grow(watch))
		return false;
	watch->items[watch->count++] =
		(struct listed){ text_copy(node->entry.name), node->saved_path, status->st_ctim, names };
	losses->entries += names;
	losses->directories++;
	losses->unseen += names == 0 && was_emptied(watch, fd, status);
	return true;
}

/* A build may have written to a directory after the restore, and so have covered the traces there. */
void watch_note_file(struct watch *watch, int at, const char *leaf, const struct stat *status)
{
	struct timespec birth;
	bool has_arrived_with_old_time = watch && status->st_nlink == 1 &&
					 is_during_save(watch, status->st_ctim) &&
					 clock_before(status->st_mtim, watch->start);

	/*
	 * One that was only renamed is no younger than its mtime. A server's clock cannot be compared with
	 * ours.
	 */
	if (has_arrived_with_old_time && os_birth_time(at, leaf, &birth) &&
	    clock_before(status->st_mtim, birth) && os_is_local(at))
		watch->met_restored_file = true;
}

void watch_note_vanished(struct watch *watch, const struct node *node, bool is_directory)
{
	if (!watch)
		return;
	losses_of(watch, node->saved_path)->vanished++;
	losses_of(watch, node->saved_path)->unseen += is_directory;

	uint64_t vanished = ++watch->vanished;

	if (vanished <= VANISHED_SHOWN)
		warning(watch->saved_paths->warnings, "skipping %s: it vanished during the save%s",
			read_path(node),
			vanished == VANISHED_SHOWN ? " (any more that do are not named)" : "");
}

static bool fail_restored(const char *path, struct error *error)
{
	return fail(error, ERROR_CHANGED,
		    "a restore, or something like one, changed %s while it was being saved", path);
}

static bool check_saved_path(struct watch *watch, const struct saved_path *saved_path, bool *is_restored,
			     struct error *error)
{
	struct losses *losses = losses_of(watch, saved_path);
	struct stat status;

	losses->entries += saved_path->is_match;
	if (lstat(saved_path->path, &status) != 0) {
		if (errno != ENOENT && errno != ENOTDIR)
			return fail_errno(error, "cannot read %s", saved_path->spelled);
		losses->missing++;
		return saved_path->is_match ||
		       fail(error, ERROR_FAILED, "%s was deleted while it was being saved",
			    saved_path->spelled);
	}

	/* PATHs that are files have no directory of their own to show that a restore has been there. */
	*is_restored =
		saved_path->kind != ENTRY_DIRECTORY && !clock_equal(status.st_mtim, saved_path->mtime) &&
		clock_before(status.st_mtim, watch->start) && !clock_equal(status.st_mtim, status.st_ctim);
	return true;
}

static bool check_changed_directory(struct watch *watch, const struct listed *listed, int fd,
				    bool *is_restored)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	size_t names = 0;

	if (!listing_read(&listing, fd) && errno == ENOMEM)
		return false;
	for (size_t i = 0; i < listing.count; i++) {
		AUTO_FREE char *name = name_join(listed->name, listing.items[i].name);

		*is_restored |= strcmp(listing.items[i].name, MARKER_NAME) == 0;
		names += !saved_paths_leave_out(watch->saved_paths, name, listing.items[i].is_directory);
	}
	if (names < listed->names)
		losses_of(watch, listed->saved_path)->missing += listed->names - names;
	return true;
}

/* `root` is the saved path's directory, or -1. */
static bool check_directory(struct watch *watch, const struct listed *listed, int root, bool *is_restored)
{
	const char *relative = name_within(listed->name, listed->saved_path->name);
	struct stat status;

	if (root < 0 || fstatat(root, relative, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISDIR(status.st_mode)) {
		losses_of(watch, listed->saved_path)->missing += listed->names;
		return true;
	}
	if (clock_equal(status.st_ctim, listed->ctime))
		return true;
	*is_restored |= !clock_equal(status.st_mtim, status.st_ctim);

	int fd = directory_open(root, relative);
	bool ok = fd < 0 || check_changed_directory(watch, listed, fd, is_restored);

	io_close(fd);
	return ok;
}

static bool check_directories(struct watch *watch, struct error *error)
{
	const struct saved_path *opened = NULL;
	bool ok = true, is_restored = false;
	int root = -1;

	for (size_t i = 0; ok && !is_restored && i < watch->count; i++) {
		if (i == 0 || opened != watch->items[i].saved_path) {
			opened = watch->items[i].saved_path;
			io_close(root);
			root = directory_open(AT_FDCWD, opened->path);
			if (root < 0 && errno != ENOENT && errno != ENOTDIR)
				return fail_errno(error, "cannot read %s", opened->spelled);
		}
		if (!check_directory(watch, &watch->items[i], root, &is_restored))
			ok = fail_memory(error);
	}
	io_close(root);
	if (ok && is_restored)
		return fail_restored(opened->spelled, error);
	return ok;
}

/* A directory that was never seen counts as one of the usual size. */
static bool is_much(const struct losses *losses)
{
	uint64_t hidden =
		losses->directories > 0 ? losses->unseen * losses->entries / losses->directories : 0;
	uint64_t known = losses->missing > losses->vanished ? losses->missing : losses->vanished;
	uint64_t lost = known + hidden, all = losses->entries + hidden;

	if (known + losses->unseen > FEW)
		return lost > all / SMALL_SHARE;
	return known + losses->unseen > 2 && lost > all / 2;
}

bool watch_check(struct watch *watch, struct error *error)
{
	const struct saved_paths *saved_paths = watch->saved_paths;
	const char *restored = watch->met_restored_file ? saved_paths->items[0].spelled : NULL;

	for (size_t i = 0; i < saved_paths->count; i++) {
		bool is_restored = false;

		if (!check_saved_path(watch, &saved_paths->items[i], &is_restored, error))
			return false;
		if (is_restored)
			restored = saved_paths->items[i].spelled;
	}
	if (!check_directories(watch, error))
		return false;
	if (restored)
		return fail_restored(restored, error);
	for (size_t i = 0; i <= saved_paths->count; i++)
		if (is_much(&watch->losses[i]))
			return fail(error, ERROR_FAILED, "much of %s was deleted while it was being saved",
				    i < saved_paths->count ? saved_paths->items[i].spelled
							   : "what the globs matched");
	return true;
}
