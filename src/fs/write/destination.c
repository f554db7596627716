#include "cachepipe/fs/write/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/stage_dir.h"
#include "cachepipe/fs/write/write.h"
#include "fs/write/keep_record.h"

void destination_add(struct destination *destination, struct target target)
{
	*array_add(&destination->targets) = target;
	destination->caller = (struct owner){ geteuid(), getegid() };
}

int destination_nearest(const char *path, size_t *length)
{
	AUTO_FREE char *nearest = text_copy(path);
	int fd;

	while ((fd = directory_open(AT_FDCWD, nearest)) < 0 && (errno == ENOENT || errno == ENOTDIR) &&
	       nearest[1] != '\0')
		path_to_parent(nearest);
	*length = strlen(nearest);
	return fd;
}

static struct stage_dir *add_stage_dir(struct destination *destination, const struct target *target,
				       size_t base_length, struct error *error)
{
	AUTO_FREE char *base = text_copy_part(target->path, base_length);
	bool is_target = target->path[base_length] == '\0';
	struct stage_dir *stage_dir = stage_dir_open(base, is_target, error);

	if (stage_dir)
		*array_add(&destination->stage_dirs) = stage_dir;
	return stage_dir;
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
	bool ok = parent >= 0 && os_mount_of(parent, &parent_mount);

	if (ok && parent_mount == mount && faccessat(parent, ".", W_OK, 0) == 0)
		*base_length = leaf - target->path > 1 ? (size_t)(leaf - target->path) - 1 : 1;
	io_close(parent);
	return ok;
}

bool destination_open_stage_dir(struct destination *destination, struct target *target, struct error *error)
{
	bool is_reserved = name_is_reserved(target->name);
	uint64_t mount;
	size_t base_length;
	int base = destination_nearest(target->path, &base_length);
	bool ok = base >= 0 && os_mount_of(base, &mount) && stage_beside(target, mount, &base_length);

	io_close(base);
	if (!ok)
		return fail_errno(error, "cannot reach %s", target->path);
	stage_dir_sweep_upwards(target->path, &destination->swept);

	/* Reserved names get stage directories of their own, or publishing "." would carry them along. */
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		target->stage_dir = destination->stage_dirs.items[i];
		if (target->stage_dir->mount == mount &&
		    target->stage_dir->holds_reserved_names == is_reserved)
			return true;
	}
	target->stage_dir = add_stage_dir(destination, target, base_length, error);
	if (!target->stage_dir)
		return false;
	target->stage_dir->mount = mount;
	target->stage_dir->holds_reserved_names = is_reserved;
	target->stage_dir->sets_owners = destination->sets_owners;
	return true;
}

static bool note_if_staged(struct target *target, struct error *error)
{
	struct location staged = destination_staged(target);
	struct stat status;

	target->is_staged =
		staged.at >= 0 && fstatat(staged.at, staged.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0;
	io_close(staged.at);
	return target->is_staged || errno == ENOENT || errno == ENOTDIR ||
	       stage_dir_fail(target->stage_dir, target->name, error);
}

bool destination_finish(struct destination *destination, struct error *error)
{
	if (destination->finished_at != 0)
		return true;
	if (!kept_decide(destination, error) || !write_finish(destination, error))
		return false;
	for (size_t i = 0; i < destination->targets.count; i++)
		if (!note_if_staged(&destination->targets.items[i], error))
			return false;
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		struct stage_dir *stage_dir = destination->stage_dirs.items[i];

		if (!write_count_staged(destination, stage_dir, error) ||
		    !write_shut_directories(destination, stage_dir, error))
			return false;
	}
	destination->finished_at = clock_now();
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

struct location destination_staged(const struct target *target)
{
	if (strcmp(target->name, ".") == 0)
		return (struct location){ directory_open(target->stage_dir->fd, "."), STAGE_DIR_TREE };
	return (struct location){ open_staged_parent(target), name_leaf(target->name) };
}

void destination_free(struct destination *destination)
{
	for (size_t i = 0; i < destination->stage_dirs.count; i++)
		stage_dir_close(destination->stage_dirs.items[i], destination->workers);
	for (size_t i = 0; i < destination->targets.count; i++) {
		free(destination->targets.items[i].name);
		free(destination->targets.items[i].path);
	}
	kept_free(&destination->kept);
	table_free(&destination->swept);
	table_free(&destination->present);
	free(destination->stage_dirs.items);
	free(destination->targets.items);
	memset(&destination->stage_dirs, 0, sizeof(destination->stage_dirs));
	memset(&destination->targets, 0, sizeof(destination->targets));
}
