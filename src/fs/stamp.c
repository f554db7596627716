#include "cachepipe/fs/stamp.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"

/* `stamp_clock` is the kernel's own clock for ctimes; this is for kernels and sandboxes where it may lag. */
#define CTIME_MARGIN (10 * MILLISECOND)

/* For a ctime without a fraction, which may come from a file system that keeps none. */
#define WHOLE_SECOND_MARGIN (2 * SECOND)

static int64_t nanoseconds(struct timespec time)
{
	return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

struct stamp stamp_make(uint64_t device, uint64_t inode, uint64_t size, struct timespec mtime,
			struct timespec ctime)
{
	return (struct stamp){ device, inode, size, nanoseconds(mtime), nanoseconds(ctime) };
}

struct stamp stamp_of(const struct stat *status)
{
	return stamp_make(status->st_dev, status->st_ino, (uint64_t)status->st_size, status->st_mtim,
			  status->st_ctim);
}

bool stamp_suits_file_system(int fd)
{
	enum os_file_system system = os_file_system_of(fd);

	return system == OS_EXT4 || system == OS_XFS || system == OS_BTRFS;
}

bool stamp_suits_device(struct stamp_device *last, int fd, uint64_t device)
{
	if (!last->is_known || last->number != device)
		*last = (struct stamp_device){ device, true, stamp_suits_file_system(fd) };
	return last->suits;
}

enum stamp_writers stamp_find_writers(int fd)
{
	if (os_try_read_lease(fd))
		return STAMP_NO_WRITERS;
	return errno == EAGAIN ? STAMP_WRITERS : STAMP_WRITERS_UNKNOWN;
}

int64_t stamp_clock(void)
{
	return nanoseconds(os_file_time_now());
}

bool stamp_is_settled(const struct stamp *stamp, int64_t moment)
{
	int64_t margin = stamp->ctime % SECOND == 0 ? WHOLE_SECOND_MARGIN : CTIME_MARGIN;

	return stamp->ctime < moment - margin;
}

static void reject(struct stamp_rejects *rejects, uint64_t device, uint64_t inode)
{
	pthread_mutex_lock(&rejects->lock);

	uint64_t *is_rejected = table_at(&rejects->files, device, inode);

	if (is_rejected)
		*is_rejected = true;
	else
		rejects->is_incomplete = true;
	pthread_mutex_unlock(&rejects->lock);
}

void stamp_rejects_check(struct stamp_rejects *rejects, struct stamp_device *last, int at, int fd,
			 uint64_t device, uint64_t inode)
{
	if (!stamp_suits_device(last, fd, device))
		reject(rejects, device, 0);
	else if (stamp_find_writers(fd) != STAMP_NO_WRITERS || os_has_own_attributes(at, fd))
		reject(rejects, device, inode);
}

bool stamp_rejects_have(const struct stamp_rejects *rejects, const struct stamp *stamp)
{
	return rejects->is_incomplete || table_has(&rejects->files, stamp->device, 0) ||
	       table_has(&rejects->files, stamp->device, stamp->inode);
}
