#include "cachepipe/fs/read/read.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "fs/read/watch.h"

/* Never a wait or a terminal, should a FIFO or a device have taken the file's place. */
#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Access times tell which files a job has used, so a save must not move them. */
static int open_file(int at, const char *leaf)
{
	return os_open_sparing_atime(at, leaf, OPEN_FLAGS);
}

static void forget_details(struct node *node)
{
	if (node->map)
		free(node->map->items);
	free(node->map);
	free((char *)node->entry.link);
	node->map = NULL;
	node->entry.link = NULL;
}

void read_free_node(struct node *node)
{
	forget_details(node);
	free((char *)node->entry.name);
	*node = (struct node){ 0 };
}

uint64_t read_generation(const struct node *node)
{
	const int64_t facts[] = { (int64_t)node->device, node->ctime.tv_sec, node->ctime.tv_nsec,
				  node->entry.mtime.tv_sec, node->entry.mtime.tv_nsec };

	return name_hash((const char *)facts, sizeof(facts), 0);
}

void read_close(struct file_reader *reader)
{
	directory_leave(&reader->cursor);
	if (reader->saved_path)
		io_close(reader->root);
	reader->saved_path = NULL;
}

const char *read_path(const struct node *node)
{
	static _Thread_local char path[2 * (NAME_LIMIT + 1)];
	const char *rest = name_within(node->entry.name, node->saved_path->name);
	int cause = errno;

	if (!rest)
		return node->entry.name;
	if (strcmp(rest, ".") == 0)
		return node->saved_path->spelled;
	snprintf(path, sizeof(path), "%s/%s", node->saved_path->spelled, rest);
	errno = cause;
	return path;
}

int read_locate(struct file_reader *reader, const struct node *node, const char **leaf)
{
	const struct saved_path *saved_path = node->saved_path;
	bool is_directory = saved_path->kind == ENTRY_DIRECTORY;

	if (reader->saved_path != saved_path) {
		read_close(reader);
		reader->root = is_directory ? directory_open(AT_FDCWD, saved_path->path)
					    : directory_open_parent(AT_FDCWD, saved_path->path, leaf);
		if (reader->root < 0)
			return -1;
		reader->saved_path = saved_path;
	}
	return directory_seek(&reader->cursor, reader->root,
			      is_directory ? name_within(node->entry.name, saved_path->name)
					   : name_leaf(saved_path->path),
			      false, leaf);
}

static bool has_vanished(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ESTALE;
}

void read_note_status(const struct file_reader *reader, struct node *node, const struct stat *status)
{
	struct entry *entry = &node->entry;

	entry->kind = S_ISREG(status->st_mode)   ? ENTRY_FILE
		      : S_ISDIR(status->st_mode) ? ENTRY_DIRECTORY
		      : S_ISLNK(status->st_mode) ? ENTRY_SYMLINK
						 : ENTRY_SPECIAL;
	entry->mode = status->st_mode & 0777;
	entry->size = entry->kind == ENTRY_FILE ? (uint64_t)status->st_size : 0;
	entry->mtime = status->st_mtim;
	if (reader->saved_paths->keep_owners)
		entry->owner = (struct owner){ status->st_uid, status->st_gid };
	node->device = status->st_dev;
	node->inode = status->st_ino;
	node->ctime = status->st_ctim;
	node->shared = entry->kind != ENTRY_DIRECTORY && status->st_nlink > 1;
	node->examined = true;
}

static bool read_link(int at, const char *leaf, struct node *node)
{
	char text[NAME_LIMIT + 1];
	ssize_t length = readlinkat(at, leaf, text, sizeof(text));

	if (length == sizeof(text))
		errno = ENAMETOOLONG;
	else if (length >= 0)
		node->entry.link = text_copy_part(text, (size_t)length);
	return node->entry.link;
}

static bool find_extents(int fd, off_t size, size_t limit, struct extents *map)
{
	for (off_t end = 0; end < size;) {
		off_t start = lseek(fd, end, SEEK_DATA);

		if (start >= size || (start < 0 && errno == ENXIO))
			break;
		if (start < 0 && errno != EINVAL)
			return false;

		/* A file system that cannot tell has no holes. */
		off_t hole = start < 0 ? size : lseek(fd, start, SEEK_HOLE);

		start = start < 0 ? end : start;
		end = hole > start && hole < size ? hole : size;
		if (map->count > 0 && map->count == limit)
			start = (off_t)map->items[--map->count].offset;
		if (!array_grow(map))
			return false;
		map->items[map->count++] =
			(struct extent){ .offset = (uint64_t)start, .size = (uint64_t)(end - start) };
	}
	return true;
}

static bool read_map(int at, const char *leaf, struct node *node, size_t limit)
{
	int fd = open_file(at, leaf);

	if (fd < 0)
		return false;
	node->map = memory_new(1, sizeof(*node->map));

	bool ok = find_extents(fd, (off_t)node->entry.size, limit, node->map);

	/* Compressed and inline files also have fewer blocks than bytes. */
	if (ok && node->map->count == 1 && node->map->items[0].size == node->entry.size)
		forget_details(node);
	io_close(fd);
	return ok;
}

static bool read_details(const struct file_reader *reader, int at, const char *leaf, struct node *node,
			 const struct stat *status, size_t extent_limit)
{
	if (node->entry.kind == ENTRY_SYMLINK)
		return read_link(at, leaf, node);
	if (node->entry.kind != ENTRY_FILE)
		return true;

	/* By the time that it is opened, hard links to it or pieces of it may be on their way. */
	if (reader->saved_paths->skip_unreadable && faccessat(at, leaf, R_OK, 0) != 0)
		return false;
	return status->st_blocks * 512 >= status->st_size || read_map(at, leaf, node, extent_limit);
}

bool read_leave_out(const struct file_reader *reader, struct node *node, bool is_directory,
		    struct error *error)
{
	const struct saved_paths *saved_paths = reader->saved_paths;

	node->examined = node->gone = true;
	if (!has_vanished())
		return saved_paths_skip_unreadable(saved_paths, read_path(node)) ||
		       fail_errno(error, "cannot read %s", read_path(node));
	watch_note_vanished(saved_paths->watch, node, is_directory);
	return true;
}

bool read_examine(struct file_reader *reader, struct node *node, size_t extent_limit, struct error *error)
{
	const char *leaf;
	struct stat status;
	int at = read_locate(reader, node, &leaf);

	forget_details(node);
	if (at < 0 || fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return read_leave_out(reader, node, false, error);
	read_note_status(reader, node, &status);
	if (node->entry.kind == ENTRY_DIRECTORY)
		return fail(error, ERROR_CHANGED, "%s became a directory during the save", read_path(node));
	watch_note_file(reader->saved_paths->watch, at, leaf, &status);
	if (!read_details(reader, at, leaf, node, &status, extent_limit))
		return read_leave_out(reader, node, false, error);
	node->gone = node->entry.kind == ENTRY_SPECIAL;
	if (node->gone)
		warning(reader->saved_paths->warnings, "skipping %s: it is a socket, FIFO or device",
			read_path(node));
	return true;
}

static bool is_as_examined(const struct node *node, const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_ino == node->inode &&
	       (uint64_t)status->st_size == node->entry.size &&
	       status->st_mtim.tv_sec == node->entry.mtime.tv_sec &&
	       status->st_mtim.tv_nsec == node->entry.mtime.tv_nsec;
}

/* The status comes last, to show that nothing changed from the walk until the last byte was read. */
static enum read_result read_extents(int fd, const struct node *node, const struct extent *extents,
				     size_t count, uint8_t *data)
{
	struct stat status;

	for (size_t i = 0; i < count; i++) {
		ssize_t got = io_read_at(fd, data, extents[i].size, extents[i].offset);

		if (got < 0 && errno != ESPIPE && errno != EISDIR)
			return READ_FAILED;
		if ((uint64_t)got != extents[i].size)
			return READ_CHANGED;
		data += got;
	}
	if (fstat(fd, &status) != 0)
		return READ_FAILED;
	return is_as_examined(node, &status) ? READ_DONE : READ_CHANGED;
}

enum read_result read_file(struct file_reader *reader, const struct node *node, const struct extent *extents,
			   size_t count, uint8_t *data, struct error *error)
{
	const char *leaf;
	int at = read_locate(reader, node, &leaf);
	int fd = at < 0 ? -1 : open_file(at, leaf);

	if (fd < 0 && (has_vanished() || errno == ELOOP))
		return READ_CHANGED;
	if (fd >= 0 && reader->saved_paths->rejects && node->entry.size > 0)
		stamp_rejects_check(reader->saved_paths->rejects, &reader->device, at, fd, node->device,
				    node->inode);

	enum read_result result = fd < 0 ? READ_FAILED : read_extents(fd, node, extents, count, data);

	if (result == READ_FAILED)
		error_set_errno(error, "cannot read %s", read_path(node));
	io_close(fd);
	return result;
}

bool read_fail_changed(const struct node *node, enum error_kind kind, struct error *error)
{
	return fail(error, kind,
		    "%s changed while it was being saved (stop what writes to it, or use --exclude)",
		    read_path(node));
}

long read_disk_blocks(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_inblock : 0;
}

void read_ahead(struct file_reader *reader, const struct node *node)
{
	const char *leaf;
	int at = node->entry.size > 0 ? read_locate(reader, node, &leaf) : -1;
	int fd = at < 0 ? -1 : open_file(at, leaf);

	if (fd >= 0)
		posix_fadvise(fd, 0, (off_t)node->entry.size, POSIX_FADV_WILLNEED);
	io_close(fd);
}
