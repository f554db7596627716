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

/* Reserved names get drafts of their own, or publishing "." would carry them along. */
struct destination_draft {
	struct draft *draft;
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
		draft_sweep(parent, false);
	io_close(parent);
}

static bool open_draft(struct destination *destination, struct target *target, size_t base_length,
		       struct destination_draft wanted, struct error *error)
{
	char *base = array_grow(&destination->drafts) ? strndup(target->path, base_length) : NULL;
	bool is_target = target->path[base_length] == '\0';

	if (!base)
		return fail_memory(error);
	if (is_target)
		sweep_parent(target->path);
	target->draft = wanted.draft = draft_open(base, is_target, error);
	if (wanted.draft)
		destination->drafts.items[destination->drafts.count++] = wanted;
	free(base);
	return wanted.draft;
}

/*
 * A directory that is no PATH may have to give way to a file, and would take a draft in it along. That can
 * happen only if its parent is on the same mount and may be written to, and then the parent will do as well.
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

bool destination_open_draft(struct destination *destination, struct target *target, struct error *error)
{
	struct destination_draft wanted = { .reserved = name_is_reserved(target->name) };
	size_t base_length;
	int base = destination_nearest(target->path, &base_length);
	bool ok = base >= 0 && directory_mount(base, &wanted.mount) &&
		  stage_beside(target, wanted.mount, &base_length);

	io_close(base);
	if (!ok)
		return fail_errno(error, "cannot reach %s", target->path);
	for (size_t i = 0; i < destination->drafts.count; i++) {
		const struct destination_draft *known = &destination->drafts.items[i];

		if (known->mount == wanted.mount && known->reserved == wanted.reserved) {
			target->draft = known->draft;
			return true;
		}
	}
	return open_draft(destination, target, base_length, wanted, error);
}

bool destination_finish(struct destination *destination, struct error *error)
{
	for (size_t i = 0; i < destination->drafts.count; i++)
		if (!finish_draft(destination->drafts.items[i].draft, destination->workers,
				  destination->cancel, error))
			return false;
	return true;
}

/* The directories above a target are never published, and their saved modes may shut their owner out. */
static int open_staged_parent(const struct target *target)
{
	char part[NAME_COMPONENT_LIMIT + 1];
	struct stat ignored;
	int fd = directory_open(target->draft->tree, ".");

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
		return (struct spot){ directory_open(target->draft->fd, "."), DRAFT_TREE };
	return (struct spot){ open_staged_parent(target), name_leaf(target->name) };
}

void destination_free(struct destination *destination)
{
	for (size_t i = 0; i < destination->drafts.count; i++)
		draft_close(destination->drafts.items[i].draft, destination->workers);
	for (size_t i = 0; i < destination->targets.count; i++) {
		free(destination->targets.items[i].name);
		free(destination->targets.items[i].path);
	}
	free(destination->drafts.items);
	free(destination->targets.items);
	memset(&destination->drafts, 0, sizeof(destination->drafts));
	memset(&destination->targets, 0, sizeof(destination->targets));
}
