#include "cachepipe/fs/write/write.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/write/finish.h"

#define WRITE_FLAGS (O_WRONLY | O_NOFOLLOW | O_CLOEXEC)

static int create(struct stage_dir *stage_dir, int at, const char *leaf, mode_t mode)
{
	int fd = openat(at, leaf, WRITE_FLAGS | O_CREAT | O_EXCL, mode);

	if (fd >= 0)
		stage_dir->files_made++;
	return fd;
}

/* A network file system may report a failed write only here. */
static bool close_written(int fd, bool ok)
{
	if (ok)
		return close(fd) == 0 || errno == EINTR;
	io_close(fd);
	return false;
}

static bool write_file(struct stage_dir *stage_dir, int at, const char *leaf, const struct parcel *parcel)
{
	const struct entry *entry = &parcel->entry;
	int fd = create(stage_dir, at, leaf, entry->mode);
	bool ok = fd >= 0 && io_write(fd, parcel->data, entry->size) &&
		  finish_file(stage_dir, fd, entry, entry->mode & ~stage_dir->mask);

	if (ok && parcel->written && stage_dir->suits_stamps)
		ok = fstat(fd, parcel->written) == 0;
	return close_written(fd, ok);
}

static bool has_one_name(int fd)
{
	struct stat status;

	errno = EEXIST;
	return fstat(fd, &status) == 0 && status.st_nlink <= 1;
}

/*
 * Whichever piece comes first creates the file. If it vanishes, another does so again, and the tally is off.
 */
static bool write_piece(struct stage_dir *stage_dir, int at, const char *leaf, const struct parcel *parcel)
{
	const uint8_t *data = parcel->data;
	int fd = create(stage_dir, at, leaf, 0600);

	if (fd < 0 && errno == EEXIST)
		fd = openat(at, leaf, WRITE_FLAGS);

	bool ok = fd >= 0 && has_one_name(fd);

	for (size_t i = 0; ok && i < parcel->extent_count; i++) {
		ok = io_write_at(fd, data, parcel->extents[i].size, parcel->extents[i].offset);
		data += parcel->extents[i].size;
	}
	return close_written(fd, ok);
}

static bool write_symlink(struct stage_dir *stage_dir, int at, const char *leaf, const struct entry *entry)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	if (symlinkat(entry->link, at, leaf) != 0)
		return false;
	stage_dir->files_made++;
	if (stage_dir->sets_owners &&
	    fchownat(at, leaf, entry->owner.user, entry->owner.group, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	return utimensat(at, leaf, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool write_now(struct stage_dir *stage_dir, int at, const char *leaf, const struct parcel *parcel)
{
	if (parcel->kind != PARCEL_WHOLE)
		return write_piece(stage_dir, at, leaf, parcel);
	switch (parcel->entry.kind) {
	case ENTRY_FILE:
		return write_file(stage_dir, at, leaf, parcel);
	case ENTRY_SYMLINK:
		return write_symlink(stage_dir, at, leaf, &parcel->entry);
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

bool write_copy(struct stage_dir *stage_dir, struct cursor *cursor, const struct entry *entry, int source,
		struct error *error)
{
	const char *leaf;
	int at = directory_seek(cursor, stage_dir->tree, entry->name, true, &leaf);
	int fd = at < 0 ? -1 : create(stage_dir, at, leaf, 0600);
	bool ok = fd >= 0 && move_copy_data(source, fd, (off_t)entry->size) &&
		  finish_file(stage_dir, fd, entry, 0600);

	return close_written(fd, ok) || stage_dir_fail(stage_dir, entry->name, error);
}
