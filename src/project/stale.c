/*
 * Telling what was installed from other lock files. In a workspace that is kept between jobs, a job that
 * installs nothing would otherwise save an old node_modules under the new lock file's key. Whatever installs
 * changes the tree, and so gives something near its top a ctime that is later than the lock file's.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "project/planner.h"

/* Reaches the packages in .venv/lib/python3/site-packages. */
#define DEEPEST 4

static int64_t changed_at(const struct stat *status)
{
	return status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec;
}

static bool has_changed_since(int parent, const char *name, int64_t moment, int depth)
{
	struct stat status;

	if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	if (changed_at(&status) >= moment)
		return true;

	int fd = depth < DEEPEST ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
	struct listing listing = { 0 };
	bool is_listed = fd >= 0 && listing_read(&listing, fd), found = false;

	for (size_t i = 0; is_listed && !found && i < listing.count; i++)
		found = has_changed_since(fd, listing.items[i].name, moment, depth + 1);
	listing_free(&listing);
	io_close(fd);
	return found;
}

/* The key's file that changed last, and when; or NULL. */
static const char *find_newest_file(const struct planner *planner, const struct planned *cache,
				    int64_t *moment)
{
	const char *newest = NULL;
	struct error ignored;
	struct stat status;

	for (size_t i = 0; i < cache->files.count; i++) {
		char *path = paths_resolve(planner, cache->files.items[i], &ignored);

		if (path && stat(path, &status) == 0 && changed_at(&status) > *moment) {
			*moment = changed_at(&status);
			newest = cache->files.items[i];
		}
		free(path);
	}
	return newest;
}

const char *stale_since(const struct planner *planner, const struct planned *cache)
{
	int64_t moment = 0;
	const char *newest = find_newest_file(planner, cache, &moment);
	bool is_there = false;

	for (size_t i = 0; newest && i < cache->paths.count; i++) {
		struct error ignored;
		AUTO_FREE char *path = paths_resolve(planner, cache->paths.items[i], &ignored);
		struct stat status;

		if (!path || lstat(path, &status) != 0)
			continue;
		if (has_changed_since(AT_FDCWD, path, moment, 0))
			return NULL;
		is_there = true;
	}
	return is_there ? newest : NULL;
}
