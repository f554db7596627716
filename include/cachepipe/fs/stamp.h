/*
 * A file's *stamp* is its device, inode, size, mtime and ctime. No program can set a ctime, so it is tempting
 * to believe that a file with an unchanged stamp has unchanged bytes. That holds only if all of these do:
 *
 *  1. The file system moves the ctime at every change, by this kernel's clock. write(), fallocate() and
 *     cloning into a file do so; deduplication does not, but it changes no byte. For a store through a
 *     shared mapping, mmap(2) promises a new ctime only by the next msync(), and in fact one comes only
 *     with a write fault. ext4, XFS and Btrfs map each page read-only at first, even a dirty one, so a
 *     mapping's first store to it faults. tmpfs maps a page writable as soon as it is read, and the ctime
 *     then never moves. overlayfs shows the times of whatever lies beneath it, which may be a tmpfs, or
 *     another image with the same inodes and times; and it does not promise that a file keeps its device
 *     and inode ("Non-standard behavior" in the kernel's overlayfs.rst). NFS and FUSE show cached times of
 *     another clock. So only ext4, XFS and Btrfs are believed.
 *
 *  2. Nobody had the file open for writing when its bytes were read. A page that has been stored to stays
 *     writable, and further stores leave no trace until it has been written back. A long or asynchronous
 *     write too moves the ctime first, and changes the bytes later. A mapping keeps its file open after
 *     close(), and so does a write in flight. The kernel grants a read lease only on a file that nobody has
 *     open for writing (fs/locks.c), so a lease that is given back at once is the proof. Only the file's
 *     owner, or a process with CAP_LEASE, may ask for one (fcntl(2)). Any later writer is caught by rule 1.
 *
 *  3. The ctime was older than a tick of the clock when the bytes were read. A second change within one
 *     tick may get the same ctime as the first. Newer kernels take a finer time once the old one has been
 *     looked at (multigrain-ts.rst), but never one before the current tick, so the rule is safe there too.
 *
 *  4. The machine has not been restarted. A crash can keep a ctime and lose the bytes that went with it,
 *     devices are numbered afresh, and the disk may have been changed from outside.
 *
 * What remains is beyond any program's sight:
 *
 *  - Root can set the clock back, or rewrite or exchange the block device.
 *  - A few interfaces write without moving the times on purpose (FMODE_NOCMTIME): XFS's opening by handle,
 *    and the kernel's NFS server for a client that it has left the times to.
 *  - A device can write to pages of a mapping that were pinned for it, even after munmap()
 *    (pin_user_pages.rst).
 *
 * A restore also keeps a file on the strength of its stamp, so a file that has extended attributes which a
 * new one would lack gets none. Setting an attribute moves the ctime.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "cachepipe/base/table.h"

/* Times are in nanoseconds since the epoch. */
struct stamp {
	uint64_t device, inode, size;
	int64_t mtime, ctime;
};

struct stamp stamp_make(uint64_t device, uint64_t inode, uint64_t size, struct timespec mtime,
			struct timespec ctime);
struct stamp stamp_of(const struct stat *status);

/* Rule 1, for the file system of an open file or directory. */
bool stamp_suits_file_system(int fd);

/* What one thread has learnt of the file system that it last met. Starts zeroed. */
struct stamp_device {
	uint64_t number;
	bool is_known, suits;
};

/* The same for an open file on `device`. It asks the kernel only if that is not the last one. */
bool stamp_suits_device(struct stamp_device *last, int fd, uint64_t device);

enum stamp_writers {
	STAMP_NO_WRITERS,
	STAMP_WRITERS,
	STAMP_WRITERS_UNKNOWN,
};

/*
 * Rule 2, for a file that is open only for reading. Ask before reading it. A writer who opens the file
 * between the two calls that take and end the lease waits for the second, or with O_NONBLOCK is refused.
 */
enum stamp_writers stamp_find_writers(int fd);

/* The time by the clock that file systems take a ctime from. */
int64_t stamp_clock(void);

/* Rule 3: whether the ctime is so much older than `moment`, a `stamp_clock`, that any change since shows. */
bool stamp_is_settled(const struct stamp *stamp, int64_t moment);

/* For rule 4, whoever stores a stamp stores `machine_boot_id` with it. */

/* The files that a save has read and found unfit for a stamp. Set `lock`, and zero the rest. */
struct stamp_rejects {
	pthread_mutex_t lock; /* Guards the rest while workers read. */
	struct table files;   /* By device and inode. The inode 0 stands for a whole device. */
	bool is_incomplete;   /* Memory ran out, so every file counts as unfit. */
};

/* Adds the open file in the directory `at` if it is unfit. Call this before reading it, from any thread. */
void stamp_rejects_check(struct stamp_rejects *rejects, struct stamp_device *last, int at, int fd,
			 uint64_t device, uint64_t inode);

/* Once no thread is checking. */
bool stamp_rejects_have(const struct stamp_rejects *rejects, const struct stamp *stamp);
