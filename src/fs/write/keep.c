#include "cachepipe/fs/write/keep.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/linux.h"
#include "fs/write/kept.h"

/*
 * After this many likely files in a row that were not in memory, or not equal, only one in so many is tried.
 */
#define SETBACK_LIMIT 16

/* The longest tick of the clock that dates files. */
#define TICK (10 * MILLISECOND)

void keep_close(struct keeper *keeper)
{
	if (keeper->directory.size > 0)
		io_close(keeper->fd);
	buffer_free(&keeper->directory);
}

static const char *leaf_of(const struct target *target, const struct entry *entry)
{
	return name_leaf(strcmp(entry->name, target->name) == 0 ? target->path : entry->name);
}

static void learn_file_system(struct keeper *keeper, dev_t device)
{
	struct statfs system;

	if (keeper->device == device)
		return;
	keeper->device = device;
	keeper->is_local = directory_is_local(keeper->fd);
	keeper->is_overlay = fstatfs(keeper->fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Opens the destination's directory that would hold an entry. One that is absent is remembered too. */
static int seek(struct keeper *keeper, const struct target *target, const struct entry *entry)
{
	const char *relative = name_within(entry->name, target->name),
		   *known = buffer_text(&keeper->directory);
	bool is_target = strcmp(relative, ".") == 0;
	size_t top = is_target ? (size_t)(name_leaf(target->path) - target->path) : strlen(target->path);
	size_t below = (size_t)(name_leaf(relative) - relative);

	if (keeper->directory.size == top + 1 + below && memcmp(known, target->path, top) == 0 &&
	    known[top] == '/' && memcmp(known + top + 1, relative, below) == 0)
		return keeper->fd;
	if (keeper->directory.size > 0)
		io_close(keeper->fd);
	keeper->directory.size = 0;
	if (!buffer_printf(&keeper->directory, "%.*s/%.*s", (int)top, target->path, (int)below, relative))
		return -1;
	keeper->fd = directory_open(AT_FDCWD, buffer_text(&keeper->directory));
	return keeper->fd;
}

static bool look(struct keeper *keeper, const struct target *target, const struct entry *entry,
		 struct stat *status)
{
	int at = target->may_keep ? seek(keeper, target, entry) : -1;

	if (at < 0 || fstatat(at, leaf_of(target, entry), status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	learn_file_system(keeper, status->st_dev);
	return true;
}

/* A write within the same tick as the last would leave the ctime as it is, so let that tick pass. */
static void wait_for_next_tick(const struct stat *status)
{
	int64_t now = clock_wall(), seconds = now / SECOND - status->st_ctim.tv_sec;
	int64_t age = seconds == 0 || seconds == 1 ? seconds * SECOND + now % SECOND - status->st_ctim.tv_nsec
						   : TICK;

	if (age >= 0 && age < TICK)
		nanosleep(&(struct timespec){ .tv_nsec = (long)(TICK - age) }, NULL);
}

bool keep_find(struct keeper *keeper, const struct target *target, const struct entry *entry,
	       struct stat *status)
{
	return look(keeper, target, entry, status) && S_ISREG(status->st_mode);
}

bool keep_examine(struct keeper *keeper, const struct target *target, const struct entry *entry,
		  struct stat *status)
{
	if (!keep_find(keeper, target, entry, status) || (uint64_t)status->st_size != entry->size)
		return false;
	wait_for_next_tick(status);
	return true;
}

int keep_open(const struct keeper *keeper, const struct target *target, const struct entry *entry)
{
	const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd = openat(keeper->fd, leaf_of(target, entry), flags | O_NOATIME);

	/* Only its owner may leave a file's atime alone. */
	return fd < 0 && errno == EPERM ? openat(keeper->fd, leaf_of(target, entry), flags) : fd;
}

/* Whether it has the owner that a new file would have, and no setuid bit or the like. */
static bool is_as_new(const struct destination *destination, const struct entry *entry,
		      const struct stat *status)
{
	const struct owner owner = destination->sets_owners ? entry->owner : destination->caller;

	return status->st_uid == owner.user && status->st_gid == owner.group &&
	       (status->st_mode & 07000) == 0;
}

bool keep_file(struct destination *destination, const struct target *target, const struct entry *entry,
	       const struct stat *status, struct error *error)
{
	return kept_add(destination, target, entry, status, is_as_new(destination, entry, status)) ||
	       fail_memory(error);
}

/* Waiting for a disk would cost more than writing to the page cache. tmpfs refuses the flag, and has none. */
static ssize_t read_from_memory(struct keeper *keeper, int fd, const struct iovec *chunk, size_t offset)
{
	if (!keeper->plain_reads) {
		ssize_t count = preadv2(fd, chunk, 1, (off_t)offset, RWF_NOWAIT);

		if (count >= 0 || errno != EOPNOTSUPP)
			return count;
		keeper->plain_reads = true;
	}
	return preadv(fd, chunk, 1, (off_t)offset);
}

static bool holds(struct keeper *keeper, int fd, const struct parcel *parcel)
{
	uint8_t bytes[64 * KIB];
	size_t size = (size_t)parcel->entry.size;

	for (size_t done = 0; done < size;) {
		const struct iovec chunk = { bytes,
					     size - done < sizeof(bytes) ? size - done : sizeof(bytes) };
		ssize_t count = read_from_memory(keeper, fd, &chunk, done);

		if (count <= 0 || memcmp(bytes, parcel->data + done, (size_t)count) != 0)
			return false;
		done += (size_t)count;
	}
	return true;
}

/*
 * Not where each call is a round trip; not a file with holes, which a new one would not have; and on
 * overlayfs not one that needs another mode or time, for which it might be copied up and synced.
 */
static bool is_worth_comparing(const struct keeper *keeper, const struct entry *entry,
			       const struct stat *status)
{
	return keeper->is_local && status->st_blocks * S_BLKSIZE >= status->st_size &&
	       (!keeper->is_overlay || kept_is_stamped(status, entry));
}

static bool keep_if_equal(struct keeper *keeper, struct destination *destination, const struct target *target,
			  const struct parcel *parcel)
{
	const struct entry *entry = &parcel->entry;
	struct stat status;

	if (keeper->setbacks >= SETBACK_LIMIT && ++keeper->setbacks % SETBACK_LIMIT != 0)
		return false;
	if (!keep_examine(keeper, target, entry, &status) || !is_as_new(destination, entry, &status) ||
	    !is_worth_comparing(keeper, entry, &status))
		return false;

	int fd = keep_open(keeper, target, entry);
	bool is_equal = fd >= 0 && holds(keeper, fd, parcel);

	io_close(fd);
	keeper->setbacks = is_equal ? 0 : keeper->setbacks + 1;
	return is_equal && kept_add(destination, target, entry, &status, true);
}

/* The merge gives it its mode and time, like any other. A target itself is always staged. */
static bool keep_directory(struct keeper *keeper, struct destination *destination,
			   const struct target *target, const struct entry *entry)
{
	struct stat status;
	struct error ignored;

	if (strcmp(entry->name, target->name) == 0 || !look(keeper, target, entry, &status) ||
	    !S_ISDIR(status.st_mode))
		return false;
	return stage_dir_defer(target->stage_dir, &target->stage_dir->directories, entry, &ignored) &&
	       kept_add(destination, target, entry, &status, true);
}

bool keep_parcel(struct keeper *keeper, struct destination *destination, const struct target *target,
		 const struct parcel *parcel)
{
	const struct entry *entry = &parcel->entry;

	if (!target->may_keep || parcel->kind != PARCEL_WHOLE)
		return false;
	if (entry->kind == ENTRY_DIRECTORY)
		return keep_directory(keeper, destination, target, entry);

	/* A program gets a new file, free of any capabilities that the old one was given. */
	if (entry->kind != ENTRY_FILE || entry->mode & (S_IXUSR | S_IXGRP | S_IXOTH))
		return false;
	return keep_if_equal(keeper, destination, target, parcel);
}
