#include "cachepipe/fs/write/move.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/write/stage_dir.h"
#include "fs/share/claim.h"
#include "fs/share/latch.h"
#include "fs/write/remove.h"

static bool rename_spot(struct location from, struct location to)
{
	return renameat(from.at, from.leaf, to.at, to.leaf) == 0;
}

static bool copy_range(int from, int to, off_t start, off_t end)
{
	char chunk[128 * KIB];

	while (start < end) {
		size_t size = end - start < (off_t)sizeof(chunk) ? (size_t)(end - start) : sizeof(chunk);

		errno = EIO;
		if (io_read_at(from, chunk, size, (uint64_t)start) != (ssize_t)size ||
		    !io_write_at(to, chunk, size, (uint64_t)start))
			return false;
		start += (off_t)size;
	}
	return true;
}

bool move_copy_data(int from, int to, off_t size)
{
	for (off_t end = 0; end < size;) {
		off_t start = lseek(from, end, SEEK_DATA);

		if (start < 0 && errno == ENXIO)
			break;
		end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
		if (end < 0 || !copy_range(from, to, start, end))
			return false;
	}
	return ftruncate(to, size) == 0;
}

static bool copy_file(struct location from, struct location to, const struct stat *status)
{
	bool is_unreadable = !(status->st_mode & S_IRUSR);

	if (is_unreadable && fchmodat(from.at, from.leaf, S_IRUSR, 0) != 0)
		return false;

	int source = openat(from.at, from.leaf, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	int copy = source < 0 ? -1 : openat(to.at, to.leaf, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool ok = copy >= 0 && move_copy_data(source, copy, status->st_size) &&
		  fchmod(copy, status->st_mode & 0777) == 0;

	if (ok && is_unreadable)
		ok = fchmod(source, status->st_mode & 0777) == 0;
	io_close(source);
	if (ok)
		return close(copy) == 0;
	io_close(copy);
	return false;
}

static bool copy_symlink(struct location from, struct location to)
{
	char text[NAME_LIMIT + 1] = "";

	return readlinkat(from.at, from.leaf, text, sizeof(text) - 1) >= 0 &&
	       symlinkat(text, to.at, to.leaf) == 0;
}

/* The copy is named like a stage directory, so that saves skip it and the next restore sweeps it. */
bool move_copy(struct location from, struct location to)
{
	char name[STAGE_DIR_NAME_SIZE];
	const struct location copy = { .at = to.at, .leaf = name };
	struct stat status;

	if (fstatat(from.at, from.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;

	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, status.st_mtim };

	stage_dir_new_name(name);

	bool ok = S_ISLNK(status.st_mode) ? copy_symlink(from, copy) : copy_file(from, copy, &status);

	/* Only root stages files for others. Where it cannot give them away, they stay its own. */
	if (ok && geteuid() == 0)
		ok = fchownat(copy.at, name, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) == 0 ||
		     errno == EPERM;
	if (ok && utimensat(copy.at, name, times, AT_SYMLINK_NOFOLLOW) == 0 && rename_spot(copy, to))
		return true;

	int cause = errno;

	unlinkat(copy.at, name, 0);
	errno = cause;
	return false;
}

enum move_result move_file(struct location from, struct location to)
{
	if (rename_spot(from, to) || (errno == EXDEV && move_copy(from, to)))
		return MOVE_DONE;
	if (errno == EBUSY)
		return MOVE_MOUNTED;
	return errno == EISDIR || errno == ENOTEMPTY ? MOVE_BLOCKED : MOVE_FAILED;
}

enum move_result move_by_exchange(struct location from, struct location to)
{
	struct stat status;

	if (fstatat(to.at, to.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode) ||
	    !os_rename_exchanging(from.at, from.leaf, to.at, to.leaf))
		return move_file(from, to);

	/* If the old file stays in the stage directory, it goes with that. */
	unlinkat(from.at, from.leaf, 0);
	return MOVE_DONE;
}

bool move_prefers_exchange(int directory)
{
	return os_file_system_of(directory) == OS_EXT4;
}

/* Giving a directory a new parent rewrites its "..", which takes write access to it. */
static bool rename_read_only(struct location from, struct location to,
			     bool (*move)(struct location, struct location))
{
	int fd = directory_open(from.at, from.leaf), latch = latch_take(fd);
	struct stat before;
	bool granted = fd >= 0 && directory_grant(fd, &before);
	bool ok = move(from, to);
	int cause = errno;

	if (granted && !directory_chmod(fd, before.st_mode & 07777) && ok) {
		cause = errno;
		rename_spot(to, from);
		ok = false;
	}
	errno = cause;
	latch_release(latch);
	io_close(fd);
	return ok;
}

enum move_result move_directory(struct location from, struct location to)
{
	struct stat status;

	/* An empty directory must not be renamed over: it may be someone's working directory. */
	if (fstatat(to.at, to.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0) {
		if (S_ISDIR(status.st_mode))
			return MOVE_BLOCKED;
		if (unlinkat(to.at, to.leaf, 0) != 0 && errno != ENOENT)
			return errno == EBUSY ? MOVE_MOUNTED : errno == EISDIR ? MOVE_BLOCKED : MOVE_FAILED;
	}
	if (rename_spot(from, to) || (errno == EACCES && rename_read_only(from, to, rename_spot)))
		return MOVE_DONE;
	if (errno == EXDEV && mkdirat(to.at, to.leaf, 0777) == 0)
		return MOVE_BLOCKED;
	return errno == EEXIST || errno == ENOTEMPTY ? MOVE_BLOCKED : MOVE_FAILED;
}

/* Where the system has no such rename: a hard link never replaces a file, nor a rename a full directory. */
static bool rename_to_new_name(struct location from, struct location to)
{
	struct stat status;

	if (os_rename_unless_taken(from.at, from.leaf, to.at, to.leaf))
		return true;
	if (errno != EINVAL && errno != ENOSYS && errno != EPERM)
		return false;
	if (linkat(from.at, from.leaf, to.at, to.leaf, 0) == 0)
		return unlinkat(from.at, from.leaf, 0) == 0;
	if (fstatat(to.at, to.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT && rename_spot(from, to);
	errno = EEXIST;
	return false;
}

static bool rename_if_absent(struct location from, struct location to)
{
	return rename_to_new_name(from, to) ||
	       (errno == EACCES && rename_read_only(from, to, rename_to_new_name));
}

/* NOLINTNEXTLINE(misc-no-recursion): names have a limit, and so has the depth. */
static bool copy_tree(struct location from, struct location to)
{
	struct listing listing = { 0 };
	struct stat status;
	int source = directory_open(from.at, from.leaf);

	if (source < 0)
		return errno == ENOTDIR && move_copy(from, to);
	directory_grant(source, &status);

	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, status.st_mtim };
	int copy = mkdirat(to.at, to.leaf, 0700) == 0 ? directory_open(to.at, to.leaf) : -1;
	bool ok = copy >= 0 && listing_read(&listing, source);

	for (size_t i = 0; ok && i < listing.count; i++)
		ok = copy_tree((struct location){ source, listing.items[i].name },
			       (struct location){ copy, listing.items[i].name });
	if (ok && geteuid() == 0)
		ok = fchownat(copy, "", status.st_uid, status.st_gid, AT_EMPTY_PATH) == 0 || errno == EPERM;
	ok = ok && utimensat(copy, ".", times, 0) == 0 && directory_chmod(copy, status.st_mode & 0777);
	listing_free(&listing);
	io_close(source);
	io_close(copy);
	return ok;
}

/* The copy grows in a stage directory of its own, so that saves skip it and the next restore sweeps it. */
static bool copy_if_absent(struct location from, struct location to)
{
	char name[STAGE_DIR_NAME_SIZE];
	struct stat status;

	if (fstatat(to.at, to.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0) {
		errno = EEXIST;
		return false;
	}
	stage_dir_new_name(name);
	if (mkdirat(to.at, name, 0700) != 0)
		return false;

	const struct location copy = { directory_open(to.at, name), STAGE_DIR_TREE };
	struct claim *claim = copy.at < 0 ? NULL : claim_make(copy.at, STAGE_DIR_CLAIM, 0600, "");
	bool ok = claim && copy_tree(from, copy) && rename_if_absent(copy, to);
	int cause = errno;

	claim_drop(claim);
	io_close(copy.at);
	remove_tree(to.at, name, name, true, &(struct removal){ 0 });
	errno = cause;
	return ok;
}

enum move_result move_if_absent(struct location from, struct location to)
{
	if (rename_if_absent(from, to) || (errno == EXDEV && copy_if_absent(from, to)))
		return MOVE_DONE;
	return errno == EEXIST || errno == ENOTEMPTY ? MOVE_BLOCKED : MOVE_FAILED;
}

enum move_result move_away(struct location from, struct location to)
{
	struct stat status;

	if (rename_if_absent(from, to))
		return MOVE_DONE;

	bool is_removed =
		errno == EXDEV && fstatat(from.at, from.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		remove_tree(from.at, from.leaf, from.leaf, S_ISDIR(status.st_mode), &(struct removal){ 0 });

	return is_removed ? MOVE_DONE : MOVE_FAILED;
}
