/*
 * A directory can be opened only for reading, and so takes only read locks, which exclude nobody. But each
 * taker can ask whether anyone else has one, and step back if so. flock would be simpler, and would collide
 * with scripts that run under flock(1).
 */
#include "fs/share/latch.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/path/directory.h"

#define PATIENCE (2 * SECOND)

int latch_take(int directory)
{
	int cause = errno, fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* The pauses differ, so that two who stepped back for each other do not meet again. */
	for (int64_t waited = 0; fd >= 0 && waited < PATIENCE && !os_take_sole_read_lock(fd);) {
		const struct timespec pause = { .tv_nsec = (long)(clock_now() % MILLISECOND) + 1 };

		nanosleep(&pause, NULL);
		waited += pause.tv_nsec;
	}
	errno = cause;
	return fd;
}

void latch_release(int latch)
{
	io_close(latch);
}

struct quiet_change latch_begin_quietly(int directory, bool may_grant)
{
	struct quiet_change change = { .fd = directory, .latch = latch_take(directory) };
	int cause = errno;

	if (may_grant)
		change.granted = directory_grant(directory, &change.before);
	else if (fstat(directory, &change.before) != 0)
		change.before.st_mtim.tv_nsec = UTIME_OMIT;
	errno = cause;
	return change;
}

/* Neither call is allowed in another user's directory, and neither matters enough to fail for. */
void latch_end_quietly(const struct quiet_change *change)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, change->before.st_mtim };
	int cause = errno;

	utimensat(change->fd, ".", times, 0);
	if (change->granted)
		directory_chmod(change->fd, change->before.st_mode & 07777);
	latch_release(change->latch);
	errno = cause;
}
