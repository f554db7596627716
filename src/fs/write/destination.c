#include "cachepipe/fs/write/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/finish.h"

/* Reserved names get stage directories of their own, or publishing "." would carry them along. */
struct destination_stage_dir {
	struct stage_dir *stage_dir;
	uint64_t mount;
	bool reserved;
};

bool destination_add(struct destination *destination, struct target target, struct error *error)
{
	if (!target.name || !target.path || !array_grow(&destination->targets)) {
		free(target.name);
		free(target.path);
		return fail_memory(error);
	}
	destination->targets.items[destination->targets.count++] = target;
	return true;
}

int destination_nearest(const char *path, size_t *length)
{
	char *nearest = strdup(path);
	int fd = -1;

	while (nearest && (fd = directory_open(AT_FDCWD, nearest)) < 0 &&
	       (errno == ENOENT || errno == ENOTDIR) && nearest[1] != '\0')
		path_to_parent(nearest);
	*length = nearest ? strlen(nearest) : 0;
	free(nearest);
	return fd;
}

/*
 * A killed restore staged beside the target if that did not exist yet, and something else may have
 * made it.
 */
static void sweep_parent(const char *path)
{
	const char *leaf;
	int parent = directory_open_parent(AT_FDCWD, path, &leaf);

	if (parent >= 0)
		stage_dir_sweep(parent, false);
	io_close(parent);
}

static bool open_stage_dir(struct destination *destination, struct target *target, size_t base_length,
			   struct destination_stage_dir wanted, struct error *error)
{
	char *base = array_grow(&destination->stage_dirs) ? strndup(target->path, base_length) : NULL;
	bool is_target = target->path[base_length] == '\0';

	if (!base)
		return fail_memory(error);
	if (is_target)
		sweep_parent(target->path);
	target->stage_dir = wanted.stage_dir = stage_dir_open(base, is_target, error);
	if (wanted.stage_dir)
		destination->stage_dirs.items[destination->stage_dirs.count++] = wanted;
	free(base);
	return wanted.stage_dir;
}

/*
 * A directory that is no PATH may have to give way to a file, and would take a stage directory in it along.
 * That can happen only if its parent is on the same mount and may be written to, and then the parent will do
 * as well.
 */
static bool stage_beside(const struct target *target, uint64_t mount, size_t *base_length)
{
	if (target->is_path || target->path[*base_length] != '\0' || strcmp(target->name, ".") == 0)
		return true;

	const char *leaf;
	uint64_t parent_mount;
	int parent = directory_open_parent(AT_FDCWD, target->path, &leaf);
	bool ok = parent >= 0 && directory_mount(parent, &parent_mount);

	if (ok && parent_mount == mount && faccessat(parent, ".", W_OK, 0) == 0)
		*base_length = leaf - target->path > 1 ? (size_t)(leaf - target->path) - 1 : 1;
	io_close(parent);
	return ok;
}

bool destination_open_stage_dir(struct destination *destination, struct target *target, struct error *error)
{
	struct destination_stage_dir wanted = { .reserved = name_is_reserved(target->name) };
	size_t base_length;
	int base = destination_nearest(target->path, &base_length);
	bool ok = base >= 0 && directory_mount(base, &wanted.mount) &&
		  stage_beside(target, wanted.mount, &base_length);

	io_close(base);
	if (!ok)
		return fail_errno(error, "cannot reach %s", target->path);
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		const struct destination_stage_dir *known = &destination->stage_dirs.items[i];

		if (known->mount == wanted.mount && known->reserved == wanted.reserved) {
			target->stage_dir = known->stage_dir;
			return true;
		}
	}
	return open_stage_dir(destination, target, base_length, wanted, error);
}

bool destination_finish(struct destination *destination, struct error *error)
{
	for (size_t i = 0; i < destination->stage_dirs.count; i++)
		if (!finish_stage_dir(destination->stage_dirs.items[i].stage_dir, destination->workers,
				      destination->cancel, error))
			return false;
	return true;
}

/* The directories above a target are never published, and their saved modes may shut their owner out. */
static int open_staged_parent(const struct target *target)
{
	char part[NAME_COMPONENT_LIMIT + 1];
	struct stat ignored;
	int fd = directory_open(target->stage_dir->tree, ".");

	for (const char *rest = target->name, *slash; fd >= 0; rest = slash + 1) {
		int above = fd;

		directory_grant(fd, &ignored);
		if (!(slash = strchr(rest, '/')))
			break;
		snprintf(part, sizeof(part), "%.*s", (int)(slash - rest), rest);
		fd = directory_open(above, part);
		io_close(above);
	}
	return fd;
}

struct spot destination_staged(const struct target *target)
{
	if (strcmp(target->name, ".") == 0)
		return (struct spot){ directory_open(target->stage_dir->fd, "."), STAGE_DIR_TREE };
	return (struct spot){ open_staged_parent(target), name_leaf(target->name) };
}

void destination_free(struct destination *destination)
{
	for (size_t i = 0; i < destination->stage_dirs.count; i++)
		stage_dir_close(destination->stage_dirs.items[i].stage_dir, destination->workers);
	for (size_t i = 0; i < destination->targets.count; i++) {
		free(destination->targets.items[i].name);
		free(destination->targets.items[i].path);
	}
	free(destination->stage_dirs.items);
	free(destination->targets.items);
	memset(&destination->stage_dirs, 0, sizeof(destination->stage_dirs));
	memset(&destination->targets, 0, sizeof(destination->targets));
}
