#include "store/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* NFS reports a failed write at close, and any close of the file will do. */
bool driver_flush(const struct local_file *file)
{
	int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	return copy >= 0 && (close(copy) == 0 || errno == EINTR);
}

/* A proxy that compresses makes an ETag weak, and leaves the rest of it. */
static const char *opaque_part(const char *tag)
{
	return text_starts_with(tag, "W/") ? tag + 2 : tag;
}

bool driver_same_version(const struct store_version *a, const struct store_version *b)
{
	if (a->size != b->size && a->size != STORE_UNSIZED && b->size != STORE_UNSIZED)
		return false;
	if (a->tag[0] && b->tag[0])
		return strcmp(opaque_part(a->tag), opaque_part(b->tag)) == 0;
	return !a->modified || !b->modified || a->modified == b->modified;
}

bool driver_has_odd_segment(const char *path)
{
	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length <= 2 && strspn(path, ".") == length)
			return true;
	}
	return false;
}
