/* A journal is a series of `struct record`, each followed by a path. It never leaves the machine. */
#include "fs/write/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "fs/share/latch.h"
#include "fs/write/remove.h"

#define JOURNAL_NAME "journal"

struct record {
	uint64_t inode;
	struct timespec mtime;
	uint32_t starts_unit;
	uint32_t path_size; /* With its NUL. */
};

bool journal_add(struct buffer *journal, bool starts_unit, const struct stat *status, const char *path)
{
	const struct record record = { status->st_ino, status->st_mtim, starts_unit,
				       (uint32_t)strlen(path) + 1 };

	return buffer_append(journal, &record, sizeof(record)) &&
	       buffer_append(journal, path, record.path_size);
}

bool journal_write(const struct buffer *journal, int stage)
{
	int fd = openat(stage, JOURNAL_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	bool ok = fd >= 0 && io_write(fd, journal->data, journal->size);

	io_close(fd);
	return ok;
}

static bool read_journal(int stage, struct buffer *journal)
{
	int fd = openat(stage, JOURNAL_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	bool is_ours = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
		       status.st_uid == geteuid() && status.st_nlink == 1 && (status.st_mode & 077) == 0;
	bool ok = is_ours && buffer_reserve(journal, (size_t)status.st_size + 1) &&
		  io_read(fd, journal->data, (size_t)status.st_size) == status.st_size;

	journal->size = ok ? (size_t)status.st_size : 0;
	io_close(fd);
	return ok;
}

/* Reads the record at `*offset`, moves past it and returns its path. Returns NULL at the end. */
static const char *next_record(const struct buffer *journal, size_t *offset, struct record *record)
{
	if (journal->size - *offset < sizeof(*record))
		return NULL;
	memcpy(record, journal->data + *offset, sizeof(*record));

	size_t start = *offset + sizeof(*record);
	const char *path = (const char *)journal->data + start;

	if (record->path_size > journal->size - start ||
	    strnlen(path, record->path_size) + 1 != record->path_size)
		return NULL;
	*offset = start + record->path_size;
	return path;
}

static void remove_part(const char *path)
{
	const char *leaf;
	struct stat status;
	int at = directory_open_parent(AT_FDCWD, path, &leaf);

	if (at >= 0 && fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0) {
		struct quiet_change change = latch_begin_quietly(at, true);

		remove_tree(at, leaf, leaf, S_ISDIR(status.st_mode), &(struct removal){ 0 });
		latch_end_quietly(&change);
	}
	io_close(at);
}

/*
 * Returns where the next unit starts. A unit with a part that is not the one that was staged has been worked
 * on since, and stays.
 */
static size_t roll_back_unit(const struct buffer *journal, size_t start)
{
	bool lacks_part = false, is_changed = false;
	size_t end = start;
	struct record record;
	struct stat status;
	const char *path;

	for (size_t next = start; (path = next_record(journal, &next, &record)); end = next) {
		if (record.starts_unit && end > start)
			break;
		if (lstat(path, &status) == 0)
			is_changed |=
				status.st_ino != record.inode || !clock_equal(status.st_mtim, record.mtime);
		else
			lacks_part |= errno == ENOENT;
	}
	for (size_t next = start; lacks_part && !is_changed && next < end;)
		remove_part(next_record(journal, &next, &record));
	return end;
}

void journal_roll_back(int stage)
{
	struct buffer journal = { 0 };

	if (read_journal(stage, &journal))
		for (size_t start = 0, end; (end = roll_back_unit(&journal, start)) > start;)
			start = end;
	buffer_free(&journal);
}
