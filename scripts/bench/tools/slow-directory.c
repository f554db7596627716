/* For LD_PRELOAD: each thread reads and writes the files below $SLOW_DIRECTORY at 20 MB/s. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* From unistd.h, whose other declarations would clash with those below. */
ssize_t readlink(const char *path, char *target, size_t size);

#define NANOSECONDS_A_BYTE 50L
#define SECOND 1000000000L

/* All these calls pass a descriptor and at most four more integers or pointers, so one signature forwards
 * any. */
typedef long call(long, long, long, long, long);

static void wait_for(int fd, long bytes)
{
	const char *directory = getenv("SLOW_DIRECTORY");
	char link[64], path[PATH_MAX] = "";
	long time = bytes * NANOSECONDS_A_BYTE;

	if (!directory || bytes <= 0)
		return;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && strncmp(path, directory, strlen(directory)) == 0)
		nanosleep(&(struct timespec){ .tv_sec = time / SECOND, .tv_nsec = time % SECOND }, NULL);
}

#define SLOW(name)                                                                                           \
	long name(long fd, long b, long c, long d, long e)                                                   \
	{                                                                                                    \
		static call *_Atomic real;                                                                   \
                                                                                                             \
		if (!real)                                                                                   \
			real = (call *)dlsym(RTLD_NEXT, #name);                                              \
                                                                                                             \
		long bytes = real(fd, b, c, d, e);                                                           \
                                                                                                             \
		wait_for((int)fd, bytes);                                                                    \
		return bytes;                                                                                \
	}

SLOW(__pread64_chk)
SLOW(__read_chk)
SLOW(pread64)
SLOW(pwrite64)
SLOW(read)
SLOW(write)
