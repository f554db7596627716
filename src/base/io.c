#include "cachepipe/base/io.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/os/process.h"

/* In place of an offset: the descriptor's own position. */
#define HERE UINT64_MAX

bool io_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		const char *rest = (const char *)data + done;
		ssize_t count = offset == HERE ? write(fd, rest, size - done)
					       : pwrite(fd, rest, size - done, (off_t)(offset + done));

		if (count == 0)
			errno = ENOSPC;
		if (count > 0)
			done += (size_t)count;
		else if (errno != EINTR)
			return false;
	}
	return true;
}

bool io_write(int fd, const void *data, size_t size)
{
	return io_write_at(fd, data, size, HERE);
}

ssize_t io_read_at(int fd, void *data, size_t size, uint64_t offset)
{
	size_t done = 0;

	while (done < size) {
		char *rest = (char *)data + done;
		ssize_t count = offset == HERE ? read(fd, rest, size - done)
					       : pread(fd, rest, size - done, (off_t)(offset + done));

		if (count == 0)
			break;
		if (count > 0)
			done += (size_t)count;
		else if (errno != EINTR)
			return -1;
	}
	return (ssize_t)done;
}

ssize_t io_read(int fd, void *data, size_t size)
{
	return io_read_at(fd, data, size, HERE);
}

void io_close(int fd)
{
	int saved = errno;

	if (fd >= 0)
		close(fd);
	errno = saved;
}

bool io_make_parents(char *path, mode_t mode)
{
	bool ok = true;

	for (char *slash = path; ok && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		ok = access(path, F_OK) == 0 || mkdir(path, mode) == 0 || errno == EEXIST;
		*slash = '/';
	}
	return ok;
}

void io_random_name(char *name, size_t length)
{
	static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz234567";
	uint64_t state = os_random();
	for (size_t i = 0; i < length; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		name[i] = alphabet[state >> 59];
	}
	name[length] = '\0';
}
