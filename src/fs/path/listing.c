#include "fs/path/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/io.h"

static bool is_directory(int fd, const struct dirent *found)
{
	struct stat status;

	if (found->d_type != DT_UNKNOWN)
		return found->d_type == DT_DIR;
	return fstatat(fd, found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

static bool read_all(struct listing *listing, DIR *stream, int fd)
{
	for (;;) {
		errno = 0;

		const struct dirent *found = readdir(stream);

		if (!found)
			return errno == 0;
		if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
			continue;
		if (!array_grow(listing) ||
		    !buffer_append(&listing->names, found->d_name, strlen(found->d_name) + 1)) {
			errno = ENOMEM;
			return false;
		}
		listing->items[listing->count++].is_directory = is_directory(fd, found);
	}
}

bool listing_read(struct listing *listing, int fd)
{
	int readable = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = readable < 0 ? NULL : fdopendir(readable);

	listing->count = 0;
	listing->names.size = 0;
	if (!stream) {
		io_close(readable);
		return false;
	}

	bool ok = read_all(listing, stream, fd);
	int cause = errno;
	const char *name = (const char *)listing->names.data;

	closedir(stream);
	for (size_t i = 0; i < listing->count; i++) {
		listing->items[i].name = name;
		name += strlen(name) + 1;
	}
	errno = cause;
	return ok;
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
