#include "cachepipe/fs/write/write.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"

#define CREATE_FLAGS (O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC)

/* A network file system may report a failed write only here. */
static bool close_written(int fd, bool ok)
{
	if (ok)
		return close(fd) == 0 || errno == EINTR;
	io_close(fd);
	return false;
}

static bool write_file(const struct stage_dir *stage_dir, int at, const char *leaf,
		       const struct parcel *parcel)
{
	const struct entry *entry = &parcel->entry;
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };
	int fd = openat(at, leaf, CREATE_FLAGS | O_EXCL, entry->mode);

	return fd >= 0 &&
	       close_written(fd, io_write(fd, parcel->data, entry->size) &&
					 (!(entry->mode & stage_dir->mask) || fchmod(fd, entry->mode) == 0) &&
					 futimens(fd, times) == 0);
}

/* A file with a second name is a reused one, and still the destination's. */
static bool is_private(int fd)
{
	struct stat status;

	errno = EEXIST;
	return fstat(fd, &status) == 0 && status.st_nlink <= 1;
}

/* Whichever piece comes first creates the file. */
static bool write_piece(int at, const char *leaf, const struct parcel *parcel)
{
	const uint8_t *data = parcel->data;
	int fd = openat(at, leaf, CREATE_FLAGS, 0600);
	bool ok = fd >= 0 && is_private(fd);

	for (size_t i = 0; ok && i < parcel->extent_count; i++) {
		ok = io_write_at(fd, data, parcel->extents[i].size, parcel->extents[i].offset);
		data += parcel->extents[i].size;
	}
	return close_written(fd, ok);
}

static bool write_symlink(int at, const char *leaf, const struct entry *entry)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	return symlinkat(entry->link, at, leaf) == 0 && utimensat(at, leaf, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool write_now(const struct stage_dir *stage_dir, int at, const char *leaf,
		      const struct parcel *parcel)
{
	if (parcel->kind != PARCEL_WHOLE)
		return write_piece(at, leaf, parcel);
	switch (parcel->entry.kind) {
	case ENTRY_FILE:
		return write_file(stage_dir, at, leaf, parcel);
	case ENTRY_SYMLINK:
		return write_symlink(at, leaf, &parcel->entry);
	case ENTRY_DIRECTORY:
		/* A worker that is further on may have needed it already. */
		return mkdirat(at, leaf, 0777) == 0 || errno == EEXIST;
	default:
		return true;
	}
}

bool write_parcel(struct stage_dir *stage_dir, struct cursor *cursor, const struct parcel *parcel,
		  struct error *error)
{
	const struct entry *entry = &parcel->entry;
	const char *leaf;
	int at = directory_seek(cursor, stage_dir->tree, entry->name, true, &leaf);

	if (at < 0 || !write_now(stage_dir, at, leaf, parcel))
		return stage_dir_fail(stage_dir, entry->name, error);
	if (parcel->kind == PARCEL_FIRST_PIECE)
		return stage_dir_defer(stage_dir, &stage_dir->large_files, entry, error);
	if (entry->kind == ENTRY_DIRECTORY)
		return stage_dir_defer(stage_dir, &stage_dir->directories, entry, error);
	if (entry->kind == ENTRY_HARDLINK)
		return stage_dir_defer(stage_dir, &stage_dir->hardlinks, entry, error);
	return true;
}
