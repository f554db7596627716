#include "cachepipe/base/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"

static bool is_directory(int fd, const struct dirent *found)
{
	struct stat status;

	if (found->d_type != DT_UNKNOWN)
		return found->d_type == DT_DIR;
	return fstatat(fd, found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

static bool add(struct listing *listing, int fd, const struct dirent *found)
{
	if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
		return true;
	if (!array_grow(listing) ||
	    !buffer_append(&listing->names, found->d_name, strlen(found->d_name) + 1)) {
		errno = ENOMEM;
		return false;
	}
	listing->items[listing->count++] = (struct listing_item){ .is_directory = is_directory(fd, found),
								  .is_regular = found->d_type == DT_REG };
	return true;
}

/* readdir would double the calls for a small directory. */
static bool read_all(struct listing *listing, int fd)
{
	struct dirent records[64];
	ssize_t size;

	while ((size = os_read_directory(fd, records, sizeof(records))) > 0) {
		const struct dirent *found;

		for (ssize_t at = 0; at < size; at += found->d_reclen) {
			found = (const void *)((const char *)records + at);
			if (!add(listing, fd, found))
				return false;
		}
	}
	return size == 0;
}

static bool read_at(struct listing *listing, int at, const char *path)
{
	int readable = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	listing->count = 0;
	listing->names.size = 0;

	bool ok = readable >= 0 && read_all(listing, readable);
	const char *name = (const char *)listing->names.data;

	io_close(readable);
	if (!ok)
		listing->count = 0;
	for (size_t i = 0; i < listing->count; i++) {
		listing->items[i].name = name;
		name += strlen(name) + 1;
	}
	return ok;
}

bool listing_read(struct listing *listing, int fd)
{
	return read_at(listing, fd, ".");
}

bool listing_read_path(struct listing *listing, const char *path)
{
	return read_at(listing, AT_FDCWD, path);
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(((const struct listing_item *)a)->name, ((const struct listing_item *)b)->name);
}

void listing_sort(struct listing *listing)
{
	if (listing->count > 1)
		qsort(listing->items, listing->count, sizeof(*listing->items), compare_items);
}

bool listing_has(const struct listing *listing, const char *name)
{
	const struct listing_item key = { .name = name };

	return listing->count > 0 &&
	       bsearch(&key, listing->items, listing->count, sizeof(key), compare_items);
}

void listing_free(struct listing *listing)
{
	free(listing->items);
	buffer_free(&listing->names);
	*listing = (struct listing){ 0 };
}
