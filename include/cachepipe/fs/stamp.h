/*
 * A file's *stamp* is its device, inode, size, mtime and ctime. No program can set a ctime, so it is tempting
 * to believe that a file with an unchanged stamp has unchanged bytes. That holds only if all of these do:
 *
 *  1. The file system moves the ctime at every change, by this kernel's clock. write() does so everywhere,
 *     but a store through a shared mapping does only when it faults. ext4, XFS and Btrfs map a clean page
 *     read-only, so the first store to it faults. tmpfs maps a page writable as soon as it is read, and the
 *     ctime then never moves. overlayfs shows the times of whatever lies beneath it, which may be a tmpfs, or
 *     another image with the same inodes and times. NFS and FUSE show cached times of another clock. So only
 *     the first three are believed.
 *
 *  2. Nobody had the file open for writing when its bytes were read. A page that is dirty stays writable, and
 *     further stores to it leave no trace until it has been written back. A long write() too moves the ctime
 *     first, and changes the bytes later. A mapping keeps its file open, and the kernel grants a read lease
 *     only on a file that nobody has open for writing, so a lease that is given back at once is the proof.
 *     Only a file's owner may ask for one. Any later writer must open the file, and is caught by rule 1.
 *
 *  3. The ctime was older than a tick of the clock when the bytes were read. A second change within one tick
 *     may get the same ctime as the first.
 *
 *  4. The machine has not been restarted. A crash can keep a ctime and lose the bytes that went with it,
 *     devices are numbered afresh, and the disk may have been changed from outside.
 *
 * What remains is beyond any program's sight: root setting the clock back, or rewriting the block device.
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

/* Rule 2, for a file that is open for reading. Ask before reading it. */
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
