#include "cachepipe/fs/write/stage_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "fs/path/listing.h"
#include "fs/write/descend.h"
#include "fs/write/remove.h"

#define LOCK_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define NAME_ATTEMPTS 16

/* A change to a directory that leaves no trace in its mode or mtime. */
struct quiet_change {
	int fd;
	struct stat before;
	bool granted;
};

static struct quiet_change begin_quietly(int fd, bool may_grant)
{
	struct quiet_change change = { .fd = fd };

	if (may_grant)
		change.granted = directory_grant(fd, &change.before);
	else if (fstat(fd, &change.before) != 0)
		change.before.st_mtim.tv_nsec = UTIME_OMIT;
	return change;
}

/* Neither call is allowed in another user's directory, and neither matters enough to fail for. */
static void end_quietly(const struct quiet_change *change)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, change->before.st_mtim };
	int cause = errno;

	utimensat(change->fd, ".", times, 0);
	if (change->granted)
		directory_chmod(change->fd, change->before.st_mode & 07777);
	errno = cause;
}

void stage_dir_sweep_one(int directory, const char *name, bool is_directory)
{
	int fd = text_starts_with(name, STAGE_DIR_PREFIX) ? openat(directory, name, LOCK_FLAGS) : -1;

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		remove_tree(directory, name, name, is_directory, &(struct removal){ 0 });
	io_close(fd);
}

void stage_dir_sweep(int directory, bool may_grant)
{
	struct listing listing = { 0 };

	if (!listing_read(&listing, directory))
		listing.count = 0;
	for (size_t i = 0; i < listing.count; i++) {
		if (text_starts_with(listing.items[i].name, STAGE_DIR_PREFIX)) {
			struct quiet_change change = begin_quietly(directory, may_grant);

			stage_dir_sweep_one(directory, listing.items[i].name, listing.items[i].is_directory);
			end_quietly(&change);
		}
	}
	listing_free(&listing);
}

void stage_dir_new_name(char name[STAGE_DIR_NAME_SIZE])
{
	memcpy(name, STAGE_DIR_PREFIX, sizeof(STAGE_DIR_PREFIX));
	io_random_name(name + strlen(name), STAGE_DIR_NAME_SIZE - sizeof(STAGE_DIR_PREFIX));
}

/* Until it is locked, a new stage directory looks abandoned to another restore, which may sweep it away. */
static bool claim(struct stage_dir *stage_dir)
{
	struct quiet_change change = begin_quietly(stage_dir->base_fd, stage_dir->may_grant);
	bool made = mkdirat(stage_dir->base_fd, stage_dir->name, 0700) == 0;

	if (made) {
		stage_dir->fd = openat(stage_dir->base_fd, stage_dir->name, LOCK_FLAGS | O_DIRECTORY);
		if (stage_dir->fd >= 0 &&
		    (flock(stage_dir->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
		    mkdirat(stage_dir->fd, STAGE_DIR_TREE, 0777) == 0) {
			end_quietly(&change);
			return true;
		}

		int cause = errno;

		io_close(stage_dir->fd);
		stage_dir->fd = -1;
		unlinkat(stage_dir->base_fd, stage_dir->name, AT_REMOVEDIR);
		errno = cause;
	}
	end_quietly(&change);
	return false;
}

static bool create(struct stage_dir *stage_dir)
{
	struct stat status;

	for (int attempt = 1;; attempt++) {
		stage_dir_new_name(stage_dir->name);
		if (claim(stage_dir))
			break;
		if (attempt == NAME_ATTEMPTS || (errno != EEXIST && errno != ENOENT && errno != EWOULDBLOCK))
			return false;
	}
	stage_dir->tree = directory_open(stage_dir->fd, STAGE_DIR_TREE);
	if (stage_dir->tree < 0 || fstat(stage_dir->tree, &status) != 0)
		return false;
	stage_dir->mask = ~status.st_mode & 0777;
	return true;
}

struct stage_dir *stage_dir_open(const char *base, bool may_grant, struct error *error)
{
	struct stage_dir *stage_dir = malloc(sizeof(*stage_dir));

	if (!stage_dir) {
		(void)fail_memory(error);
		return NULL;
	}
	*stage_dir = (struct stage_dir){
		.base = strdup(base),
		.may_grant = may_grant,
		.base_fd = -1,
		.fd = -1,
		.tree = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (stage_dir->base && (stage_dir->base_fd = directory_open(AT_FDCWD, base)) >= 0) {
		stage_dir_sweep(stage_dir->base_fd, may_grant);
		if (create(stage_dir))
			return stage_dir;
	}
	error_set_errno(error, "cannot write to %s", base);
	stage_dir_close(stage_dir, 1);
	return NULL;
}

/* The parallel part of the removal. What it misses, `remove_tree` gets. */
static bool unlink_files(void *context, const char *directory, struct strings *below, struct error *error)
{
	const struct stage_dir *stage_dir = context;
	struct listing listing = { 0 };
	int fd = directory_open(stage_dir->fd, directory);

	(void)error;
	if (fd < 0 || !listing_read(&listing, fd))
		listing.count = 0;
	for (size_t i = 0; i < listing.count; i++) {
		const struct listing_item *item = &listing.items[i];

		if (unlinkat(fd, item->name, item->is_directory ? AT_REMOVEDIR : 0) != 0 &&
		    item->is_directory)
			strings_add(below, item->name);
	}
	if (below->count == 0)
		unlinkat(stage_dir->fd, directory, AT_REMOVEDIR);
	listing_free(&listing);
	io_close(fd);
	return true;
}

static void remove_stage_dir(struct stage_dir *stage_dir, unsigned workers)
{
	struct error ignored;

	if (workers > 1 && unlinkat(stage_dir->fd, STAGE_DIR_TREE, AT_REMOVEDIR) != 0)
		descend(workers, NULL, unlink_files, stage_dir, &ignored);

	/* A second try gets past a passing lack of memory. Whatever still stays, the next restore sweeps. */
	for (int attempt = 0; attempt < 2; attempt++)
		if (remove_tree(stage_dir->fd, STAGE_DIR_TREE, STAGE_DIR_TREE, true, &(struct removal){ 0 }))
			break;

	struct quiet_change change = begin_quietly(stage_dir->base_fd, stage_dir->may_grant);

	unlinkat(stage_dir->base_fd, stage_dir->name, AT_REMOVEDIR);
	end_quietly(&change);
}

void stage_dir_close(struct stage_dir *stage_dir, unsigned workers)
{
	if (!stage_dir)
		return;
	io_close(stage_dir->tree);
	if (stage_dir->fd >= 0)
		remove_stage_dir(stage_dir, workers);
	io_close(stage_dir->fd);
	io_close(stage_dir->base_fd);
	stage_dir_clear(&stage_dir->large_files);
	stage_dir_clear(&stage_dir->hardlinks);
	stage_dir_clear(&stage_dir->directories);
	stage_dir_clear(&stage_dir->unwanted);
	free(stage_dir->base);
	free(stage_dir);
}

bool stage_dir_defer(struct stage_dir *stage_dir, struct deferred *list, const struct entry *entry,
		     struct error *error)
{
	size_t name_size = strlen(entry->name) + 1, link_size = entry->link ? strlen(entry->link) + 1 : 0;
	char *strings = malloc(name_size + link_size);
	struct entry copy = *entry;

	if (!strings)
		return fail_memory(error);
	copy.name = memcpy(strings, entry->name, name_size);
	if (entry->link)
		copy.link = memcpy(strings + name_size, entry->link, link_size);
	pthread_mutex_lock(&stage_dir->lock);

	bool ok = array_grow(list);

	if (ok) {
		list->items[list->count] = (struct deferred_item){ .entry = copy, .order = list->count };
		list->count++;
	}
	pthread_mutex_unlock(&stage_dir->lock);
	if (!ok)
		free(strings);
	return ok || fail_memory(error);
}

void stage_dir_clear(struct deferred *list)
{
	for (size_t i = 0; i < list->count; i++)
		free((char *)list->items[i].entry.name);
	free(list->items);
	*list = (struct deferred){ 0 };
}

bool stage_dir_fail(const struct stage_dir *stage_dir, const char *name, struct error *error)
{
	if (errno == EEXIST || errno == ENOTDIR || errno == EISDIR || errno == ELOOP || errno == ENOTEMPTY)
		return fail(error, ERROR_CORRUPT,
			    "the archive is damaged: '%s' lies beneath a file or symlink, or clashes with "
			    "another entry",
			    name);
	return fail_errno(error, "cannot write '%s' in %s", name, stage_dir->base);
}
