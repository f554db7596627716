/* Only the innermost directory is open. The way back up is "..", checked to be the one that was left. */
#include "fs/write/remove.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/path/directory.h"

struct level {
	struct listing listing;
	size_t next;
	const char *leaf;
	char *name;
	struct stat before;
	bool granted;
	bool stays;
	bool forbidden; /* In a dry run: another user's, and not ours to write to. */
};

struct remover {
	struct removal *removal;
	uint64_t mount;
	int top, fd; /* Where the tree stands, and the innermost level. */
	struct level *items;
	size_t count, capacity;
};

static bool keep(struct remover *remover)
{
	remover->removal->spared = true;
	if (remover->count > 0)
		remover->items[remover->count - 1].stays = true;
	return true;
}

static void move_to(struct remover *remover, int fd)
{
	if (remover->fd != remover->top)
		io_close(remover->fd);
	remover->fd = fd;
}

static bool enter(struct remover *remover, const char *leaf, const char *name)
{
	int fd = directory_open(remover->fd, leaf);
	uint64_t mount;

	if (fd < 0)
		return errno == ENOENT;

	bool ok = os_mount_of(fd, &mount) && array_grow(remover);

	if (!ok || mount != remover->mount) {
		io_close(fd);
		return ok && keep(remover);
	}

	struct level *level = &remover->items[remover->count++];

	*level = (struct level){ .leaf = leaf, .name = name_join(name, ".") };
	move_to(remover, fd);
	if (remover->removal->dry_run) {
		ok = fstat(fd, &level->before) == 0;
		level->forbidden = level->before.st_uid != geteuid() && faccessat(fd, ".", W_OK, 0) != 0;
	} else {
		level->granted = directory_grant(fd, &level->before);
	}
	return ok && level->name && listing_read(&level->listing, fd);
}

static bool remove_entry(struct remover *remover, const char *leaf, const char *name, bool is_directory)
{
	struct removal *removal = remover->removal;

	if (removal->spare && removal->spare(removal->context, name, is_directory))
		return keep(remover);
	if (remover->count > 0 && remover->items[remover->count - 1].forbidden) {
		errno = EPERM;
		return false;
	}
	if (is_directory)
		return enter(remover, leaf, name);
	if (removal->dry_run)
		return true;
	if (unlinkat(remover->fd, leaf, 0) == 0) {
		removal->files++;
		return true;
	}

	/* A file can be a mount point too. */
	return errno == EBUSY ? keep(remover) : errno == ENOENT;
}

static struct level pop(struct remover *remover)
{
	struct level *level = &remover->items[--remover->count];

	listing_free(&level->listing);
	free(level->name);
	return *level;
}

static bool leave(struct remover *remover)
{
	struct level level = pop(remover);
	int parent = remover->count > 0 ? directory_open(remover->fd, "..") : remover->top;
	struct stat status;

	if (parent < 0)
		return false;
	if (level.stays && level.granted)
		directory_chmod(remover->fd, level.before.st_mode & 07777);
	move_to(remover, parent);
	if (remover->count > 0 && (fstat(parent, &status) != 0 ||
				   status.st_ino != remover->items[remover->count - 1].before.st_ino)) {
		errno = ESTALE;
		return false;
	}
	if (level.stays)
		return keep(remover);
	return remover->removal->dry_run || unlinkat(parent, level.leaf, AT_REMOVEDIR) == 0 ||
	       errno == ENOENT;
}

static bool step(struct remover *remover)
{
	struct level *level = &remover->items[remover->count - 1];

	if (remover->removal->cancel && cancel_raised(remover->removal->cancel)) {
		errno = ECANCELED;
		return false;
	}
	if (level->next == level->listing.count)
		return leave(remover);

	const struct listing_item *item = &level->listing.items[level->next++];
	AUTO_FREE char *name = name_join(level->name, item->name);

	return remove_entry(remover, item->name, name, item->is_directory);
}

bool remove_tree(int at, const char *leaf, const char *name, bool is_directory, struct removal *removal)
{
	struct remover remover = { .removal = removal, .top = at, .fd = at };
	bool ok = (!is_directory || os_mount_of(at, &remover.mount)) &&
		  remove_entry(&remover, leaf, name, is_directory);

	while (ok && remover.count > 0)
		ok = step(&remover);
	while (remover.count > 0)
		pop(&remover);
	move_to(&remover, at);
	free(remover.items);
	return ok;
}
