#include "cachepipe/fs/write/marker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"

#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

/* Nothing but a signal wakes a blocked flock, so a wait that must be cancellable has to ask again. */
#define LOCK_INTERVAL (10 * MILLISECOND)

static int create(int directory, int flags)
{
	struct stat before;
	bool granted = directory_grant(directory, &before);
	int fd = openat(directory, MARKER_NAME, OPEN_FLAGS | O_CREAT | flags, 0644), cause = errno;

	if (granted)
		directory_chmod(directory, before.st_mode & 07777);
	errno = cause;
	return fd;
}

bool marker_place(int directory, bool *placed)
{
	int fd = create(directory, O_EXCL);

	*placed = fd >= 0;
	io_close(fd);
	return *placed || errno == EEXIST;
}

/* Where the file system has no locks, restores go ahead without taking turns. */
static bool is_held(int fd)
{
	return flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static bool is_unlinked(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

int marker_lock(int directory, const char *path, struct cancel *cancel, struct error *error)
{
	for (;;) {
		int fd = create(directory, 0);

		if (fd < 0) {
			error_set_errno(error, "cannot write to %s", path);
			return -1;
		}
		while (is_held(fd) && cancel_sleep(cancel, LOCK_INTERVAL))
			;

		bool going_on = cancel_check(cancel, error);

		if (going_on && !is_unlinked(fd))
			return fd;
		io_close(fd);
		if (!going_on)
			return -1;
	}
}

void marker_clear(int directory)
{
	int fd = openat(directory, MARKER_NAME, OPEN_FLAGS);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && !is_unlinked(fd))
		unlinkat(directory, MARKER_NAME, 0);
	io_close(fd);
}

bool marker_found(const char *path, enum error_kind kind, struct error *error)
{
	return fail(error, kind,
		    "%s is half restored: a restore was cut short there, or is still running, and has "
		    "left " MARKER_NAME " (restore it again, or delete the directory)",
		    path);
}

bool marker_check(const char *path, enum error_kind kind, struct error *error)
{
	char *directory = strdup(path);
	bool ok = directory || fail_memory(error);

	for (bool last = false; ok && !last; path_to_parent(directory)) {
		char *marker = name_join(directory, MARKER_NAME);
		struct stat status;

		last = directory[1] == '\0';
		if (!marker)
			ok = fail_memory(error);
		else if (lstat(marker, &status) == 0)
			ok = marker_found(directory, kind, error);
		free(marker);
	}
	free(directory);
	return ok;
}
