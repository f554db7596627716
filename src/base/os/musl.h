/*
 * glibc has statx, renameat2 and preadv2 with their constants, and most versions of musl do not. This header
 * supplies them where they are missing.
 */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#ifndef __GLIBC__

#include <sys/syscall.h>
#include <unistd.h>

/* Under other names, ours and the kernel's definitions cannot clash with those of a newer musl. */
#define statx linux_statx
#define statx_timestamp linux_statx_timestamp
#define renameat2 linux_renameat2
#define preadv2 linux_preadv2

#include <linux/fs.h>
#include <linux/stat.h>

static inline int statx(int at, const char *path, int flags, unsigned mask, struct statx *status)
{
	return (int)syscall(SYS_statx, at, path, flags, mask, status);
}

static inline int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned flags)
{
	return (int)syscall(SYS_renameat2, from_at, from, to_at, to, flags);
}

static inline ssize_t preadv2(int fd, const struct iovec *chunks, int count, off_t offset, int flags)
{
	return syscall(SYS_preadv2, fd, chunks, count, (long)offset, (long)(offset >> 32), flags);
}

#endif
