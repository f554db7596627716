/*
 * What Linux offers for files beyond POSIX. A function that fails returns false or -1, and sets `errno`.
 * As in the `*at()` calls, `at` is the directory that a relative name starts from.
 */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

enum os_file_system {
	OS_UNKNOWN_FILE_SYSTEM,
	OS_BTRFS,
	OS_EXT4,
	OS_F2FS,
	OS_NFS,
	OS_OVERLAYFS,
	OS_TMPFS,
	OS_XFS,
	OS_ZFS,
};

enum os_file_system os_file_system_of(int fd);

/* Whether `fd` is on a file system of this machine's own, so that its locks and times are this kernel's. */
bool os_is_local(int fd);

/* Gives a number that tells mounts apart. Since Linux 5.8 it tells bind mounts apart too. */
bool os_mount_of(int fd, uint64_t *mount);

/* Whether something is mounted on an entry, or with "" on `at` itself. Before Linux 5.8 it says no. */
bool os_is_mount_point(int at, const char *name);

/* Whether the options of the mount let a read move a file's access time. */
bool os_mount_keeps_access_times(int fd);

/* Finds when an entry was made, or with "" `at` itself. Not every file system records that. */
bool os_birth_time(int at, const char *name, struct timespec *birth);

/* The time by the clock that file systems take their times from, which lags behind the wall clock. */
struct timespec os_file_time_now(void);

/* An open flag for a directory that is only to be looked into, which takes no permission to read it. */
#define OS_SEARCH_ONLY O_PATH

/* Opens a path in one call, unless any part of it is a symlink. Old kernels and sandboxes refuse. */
int os_open_without_symlinks(int at, const char *path, int flags);

/* Opens a file so that reading does not move its access time, if the file is ours, and as usual if not. */
int os_open_sparing_atime(int at, const char *name, int flags);

/* Makes a file that has no name. The error is EOPNOTSUPP if the kernel or the file system cannot. */
int os_open_unnamed(int at, const char *directory, int flags, mode_t mode);

/* Whether `os_link_unnamed` can work in this process. */
bool os_can_link_unnamed(void);

/* Gives such a file a name. The error is EEXIST if the name is taken. */
bool os_link_unnamed(int fd, const char *path);

/* A path that leads to whatever a descriptor has open. */
struct os_alias {
	char path[32];
};

struct os_alias os_alias_of(int fd);

/* Two kinds of rename, which NFS and some sandboxes refuse. */
bool os_rename_exchanging(int from_at, const char *from, int to_at, const char *to);
bool os_rename_unless_taken(int from_at, const char *from, int to_at, const char *to);

/* Reads a directory's next records, each `d_reclen` bytes long. Returns their size, which is 0 at the end. */
ssize_t os_read_directory(int fd, struct dirent *records, size_t size);

/* Like pread, but fails rather than wait for a disk. The error is EOPNOTSUPP if the file system cannot. */
ssize_t os_read_cached(int fd, void *data, size_t size, uint64_t offset);

/* These two are hints, and nothing depends on whether the kernel takes them. */
void os_start_write_back(int fd, uint64_t offset);
void os_enlarge_pipe(int fd, int capacity);

/*
 * Takes a read lock that lasts until `fd` is closed, unless another descriptor holds a lock on the file.
 * Returns false only in that case, so a file system without locks always grants it.
 */
bool os_take_sole_read_lock(int fd);

/* Takes a read lease on a file and gives it back. The error is EAGAIN if the file is open for writing. */
bool os_try_read_lease(int fd);

/*
 * Whether an open file has an extended attribute, such as a capability or an ACL, that a new file in the
 * directory `at` would not have. If that cannot be told, the answer is true.
 */
bool os_has_own_attributes(int at, int fd);
