#include "cachepipe/base/small_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cachepipe/base/io.h"

static bool fill_and_close(int fd, const struct buffer *pieces, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!io_write(fd, pieces[i].data, pieces[i].size)) {
			io_close(fd);
			return false;
		}
	}
	return close(fd) == 0;
}

bool small_file_replace(const struct small_file *file, const struct buffer *pieces, size_t count)
{
	int directory = file->directory;
	int fd = openat(directory, file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->mode);

	if (fd < 0)
		return false;
	if (file->set_access)
		file->set_access(fd, directory);
	if (fill_and_close(fd, pieces, count) &&
	    renameat(directory, file->temporary, directory, file->name) == 0)
		return true;

	int cause = errno;

	unlinkat(directory, file->temporary, 0);
	errno = cause;
	return false;
}
