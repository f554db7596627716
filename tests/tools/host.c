/*
 * Makes the program that it is preloaded into see every file system as an NFS mount of a host of its own: its
 * locks are granted, and nobody else sees them. As on NFS, an exclusive one needs a file open for writing.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

int flock(int fd, int operation)
{
	errno = EBADF;
	return operation & LOCK_EX && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? -1 : 0;
}

int fstatfs64(int fd, struct statfs64 *system)
{
	int (*real)(int, struct statfs64 *) = dlsym(RTLD_NEXT, "fstatfs64");
	int result = real(fd, system);

	system->f_type = NFS_SUPER_MAGIC;
	return result;
}
