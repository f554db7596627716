#include "cachepipe/fs/write/reuse.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/linux.h"

/* A thread gives up after this many likely files in a row that were not in memory, or were not equal. */
#define SETBACK_LIMIT 16

/* Not overlayfs, where a link copies the file up and syncs it; nor any where each call is a round trip. */
bool reuse_may_pay(const char *path)
{
	struct statfs system;
	int fd = directory_open(AT_FDCWD, path);
	bool known = fd >= 0 && fstatfs(fd, &system) == 0;

	io_close(fd);
	return known && (system.f_type == TMPFS_MAGIC || system.f_type == EXT4_SUPER_MAGIC ||
			 system.f_type == XFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

/* Opens the target's directory that would hold `relative`. One that is absent is remembered too. */
static int seek(struct reuse *reuse, const struct target *target, const char *relative)
{
	size_t top = strlen(target->path), below = (size_t)(name_leaf(relative) - relative);
	const char *known = buffer_text(&reuse->directory);

	if (reuse->directory.size == top + 1 + below && memcmp(known, target->path, top) == 0 &&
	    known[top] == '/' && memcmp(known + top + 1, relative, below) == 0)
		return reuse->fd;
	if (reuse->directory.size > 0)
		io_close(reuse->fd);
	reuse->directory.size = 0;
	if (!buffer_printf(&reuse->directory, "%s/%.*s", target->path, (int)below, relative))
		return -1;
	return reuse->fd = directory_open(AT_FDCWD, buffer_text(&reuse->directory));
}

/* Another name for it might lie outside the destination, so it must have just those that we know of. */
static bool looks_like(const struct stat *status, const struct entry *entry, nlink_t names)
{
	return status->st_mode == (S_IFREG | entry->mode) && (uint64_t)status->st_size == entry->size &&
	       status->st_mtim.tv_sec == entry->mtime.tv_sec &&
	       status->st_mtim.tv_nsec == entry->mtime.tv_nsec && status->st_nlink == names;
}

/* Ours, and without holes, as a file that we wrote would be. */
static bool is_as_new(const struct stat *status)
{
	return status->st_uid == geteuid() && status->st_gid == getegid() &&
	       status->st_blocks * S_BLKSIZE >= status->st_size;
}

/* Waiting for a disk would cost more than writing to the page cache. tmpfs refuses the flag, and has none. */
static ssize_t read_from_memory(struct reuse *reuse, int fd, const struct iovec *chunk, size_t offset)
{
	if (!reuse->plain_reads) {
		ssize_t count = preadv2(fd, chunk, 1, (off_t)offset, RWF_NOWAIT);

		if (count >= 0 || errno != EOPNOTSUPP)
			return count;
		reuse->plain_reads = true;
	}
	return preadv(fd, chunk, 1, (off_t)offset);
}

static bool holds(struct reuse *reuse, int fd, const struct parcel *parcel)
{
	uint8_t bytes[64 * KIB];
	size_t size = (size_t)parcel->entry.size;

	for (size_t done = 0; done < size;) {
		const struct iovec chunk = { bytes,
					     size - done < sizeof(bytes) ? size - done : sizeof(bytes) };
		ssize_t count = read_from_memory(reuse, fd, &chunk, done);

		if (count <= 0 || memcmp(bytes, parcel->data + done, (size_t)count) != 0)
			return false;
		done += (size_t)count;
	}
	return true;
}

/* The name may have passed to another file since this one was compared. */
static bool link_same(struct spot present, struct spot staged, ino_t inode, const struct entry *entry)
{
	struct stat status;

	if (staged.at < 0 || linkat(present.at, present.leaf, staged.at, staged.leaf, 0) != 0)
		return false;
	if (fstatat(staged.at, staged.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_ino == inode &&
	    looks_like(&status, entry, 2))
		return true;
	unlinkat(staged.at, staged.leaf, 0);
	return false;
}

bool reuse_parcel(struct reuse *reuse, const struct target *target, struct cursor *cursor,
		  const struct parcel *parcel)
{
	const struct entry *entry = &parcel->entry;

	/* A program may be running, and is promised a new file. */
	if (!target->may_reuse || reuse->setbacks == SETBACK_LIMIT || parcel->kind != PARCEL_WHOLE ||
	    entry->kind != ENTRY_FILE || entry->mode & (S_IXUSR | S_IXGRP | S_IXOTH))
		return false;

	const char *relative = name_within(entry->name, target->name);
	struct spot present = { seek(reuse, target, relative), name_leaf(relative) }, staged;
	struct stat status;

	if (present.at < 0 || fstatat(present.at, present.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !looks_like(&status, entry, 1) || !is_as_new(&status))
		return false;
	staged.at = directory_seek(cursor, target->stage_dir->tree, entry->name, true, &staged.leaf);

	int fd = openat(present.at, present.leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOATIME | O_CLOEXEC);
	bool reused = fd >= 0 && holds(reuse, fd, parcel) && link_same(present, staged, status.st_ino, entry);

	io_close(fd);
	reuse->setbacks = reused ? 0 : reuse->setbacks + 1;
	return reused;
}

void reuse_close(struct reuse *reuse)
{
	if (reuse->directory.size > 0)
		io_close(reuse->fd);
	buffer_free(&reuse->directory);
}
