#include "fs/write/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/fs/write/finish.h"
#include "cachepipe/fs/write/keep.h"

/* Files that one thread copies at a time. */
#define GRAIN 32

bool kept_is_stamped(const struct stat *status, const struct entry *entry)
{
	return (status->st_mode & 07777) == entry->mode && clock_equal(status->st_mtim, entry->mtime);
}

static bool append(struct destination *destination, struct table_key name, struct kept_item item)
{
	struct kept *kept = &destination->kept;
	uint64_t *index = array_grow(kept) ? table_at(&kept->by_name, name.high, name.low) : NULL;

	if (!index)
		return false;
	kept->items[kept->count++] = item;
	*index = kept->count;
	destination->targets.items[item.target].kept_count++;
	return true;
}

static bool is_doubtful(const struct kept_item *item)
{
	return item->must_be_copied || item->names_unaccounted > 0;
}

bool kept_add(struct destination *destination, const struct target *target, const struct entry *entry,
	      const struct stat *status, bool may_stay)
{
	struct kept *kept = &destination->kept;
	struct kept_item item = {
		.mtime = entry->mtime,
		.owner = entry->owner,
		.mode = (uint16_t)entry->mode,
		.kind = (uint8_t)entry->kind,
		.must_be_copied = !may_stay,
		.target = (uint32_t)(target - destination->targets.items),
	};
	const struct table_key name = table_key_of(entry->name, strlen(entry->name));

	if (entry->kind == ENTRY_DIRECTORY) {
		item.parent = NULL;
		item.kept_below = 0;
		item.has_work = true;
	} else {
		item.needs_stamp = !kept_is_stamped(status, entry);
		item.names_unaccounted = (uint32_t)status->st_nlink - 1;
		item.device = status->st_dev;
		item.inode = status->st_ino;
		item.size = (uint64_t)status->st_size;
		item.ctime = status->st_ctim;
	}
	pthread_mutex_lock(&kept->lock);

	bool ok = !is_doubtful(&item) || strings_add(&kept->doubtful, entry->name);

	ok = ok && append(destination, name, item);
	pthread_mutex_unlock(&kept->lock);
	return ok;
}

static struct kept_item *find(const struct kept *kept, const char *name)
{
	uint64_t index = table_find_name(&kept->by_name, name, strlen(name));

	return index > 0 ? &kept->items[index - 1] : NULL;
}

struct kept_item *kept_find(const struct kept *kept, const char *name)
{
	struct kept_item *item = find(kept, name);

	return item && !is_doubtful(item) ? item : NULL;
}

bool kept_fail_changed(struct destination *destination, const struct target *target, struct error *error)
{
	destination->kept.has_changed = true;
	return fail(error, ERROR_CHANGED, "%s changed while it was being restored", target->path);
}

static bool is_as_found(const struct kept_item *item, const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_dev == item->device && status->st_ino == item->inode &&
	       (uint64_t)status->st_size == item->size && clock_equal(status->st_ctim, item->ctime);
}

static const struct target *target_of(const struct destination *destination, const char *name)
{
	return name_find_top(name, destination->targets.items, destination->targets.count,
			     sizeof(struct target));
}

/* Either the hard link's name is one of the file's in the destination too, or the file cannot stay. */
static bool account_for(struct destination *destination, struct keeper *keeper, const struct entry *link)
{
	struct kept_item *item = find(&destination->kept, link->link);

	if (!item || item->kind != ENTRY_FILE || item->must_be_copied)
		return true;

	const struct target *target = target_of(destination, link->name);
	const struct entry file = { .name = link->name, .size = item->size };
	struct stat status;

	if (item->names_unaccounted > 0 && target && keep_examine(keeper, target, &file, &status) &&
	    is_as_found(item, &status)) {
		item->names_unaccounted--;
		return true;
	}

	/* It may be listed already, and is copied only once all the same. */
	item->must_be_copied = true;
	return strings_add(&destination->kept.doubtful, link->link);
}

static bool keep_link(struct destination *destination, struct entry *link)
{
	const struct kept_item *file = kept_find(&destination->kept, link->link);

	if (!file || file->kind != ENTRY_FILE)
		return true;

	struct kept_item item = *file;

	item.kind = ENTRY_HARDLINK;
	item.needs_stamp = false;
	item.target = (uint32_t)(target_of(destination, link->name) - destination->targets.items);
	link->link = NULL;
	return append(destination, table_key_of(link->name, strlen(link->name)), item);
}

static bool decide_on_links(struct destination *destination)
{
	struct keeper keeper = { 0 };
	bool ok = true;

	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		const struct deferred *links = &destination->stage_dirs.items[i]->hardlinks;

		for (size_t j = 0; ok && j < links->count; j++)
			ok = account_for(destination, &keeper, &links->items[j].entry);
	}
	keep_close(&keeper);
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		const struct deferred *links = &destination->stage_dirs.items[i]->hardlinks;

		for (size_t j = 0; ok && j < links->count; j++)
			ok = keep_link(destination, &links->items[j].entry);
	}
	return ok;
}

/* Leaves in `doubtful` the names of the files that cannot stay, each once. */
static void list_copies(struct destination *destination)
{
	struct strings *names = &destination->kept.doubtful;
	size_t count = 0;

	if (names->count > 1)
		qsort(names->items, names->count, sizeof(*names->items), name_compare_indirect);
	for (size_t i = 0; i < names->count; i++) {
		char *name = names->items[i];
		const struct kept_item *item = find(&destination->kept, name);
		bool is_repeated = count > 0 && strcmp(names->items[count - 1], name) == 0;

		if (!item || !is_doubtful(item) || is_repeated) {
			free(name);
			continue;
		}
		destination->targets.items[item->target].kept_count--;
		names->items[count++] = name;
	}
	names->count = count;
}

static bool stage_copy(struct destination *destination, struct keeper *keeper, struct cursor *cursor,
		       const char *name, struct error *error)
{
	const struct kept_item *item = find(&destination->kept, name);
	const struct target *target = &destination->targets.items[item->target];
	const struct entry entry = { .name = name,
				     .mode = item->mode,
				     .size = item->size,
				     .mtime = item->mtime,
				     .owner = item->owner };
	struct stat status;
	int fd = keep_examine(keeper, target, &entry, &status) ? keep_open(keeper, target, &entry) : -1;
	bool is_copied = fd >= 0 && write_copy(target->stage_dir, cursor, &entry, fd, error);
	bool is_same = fd >= 0 && fstat(fd, &status) == 0 && is_as_found(item, &status);

	io_close(fd);
	return is_same ? is_copied : kept_fail_changed(destination, target, error);
}

static bool stage_copies(void *context, size_t first, size_t end, struct error *error)
{
	struct destination *destination = context;
	struct keeper keeper = { 0 };
	struct cursor cursor = { 0 };
	bool ok = true;

	for (size_t i = first; ok && i < end; i++)
		ok = stage_copy(destination, &keeper, &cursor, destination->kept.doubtful.items[i], error);
	directory_leave(&cursor);
	keep_close(&keeper);
	return ok;
}

bool kept_decide(struct destination *destination, struct error *error)
{
	if (destination->kept.count == 0)
		return true;
	if (!decide_on_links(destination))
		return fail_memory(error);
	list_copies(destination);
	return thread_loop(destination->kept.doubtful.count, GRAIN, destination->workers, destination->cancel,
			   stage_copies, destination, error);
}

bool kept_check(struct destination *destination, const struct kept_item *item, struct spot spot,
		struct error *error)
{
	struct stat status;

	if (fstatat(spot.at, spot.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 && is_as_found(item, &status))
		return true;
	return kept_fail_changed(destination, &destination->targets.items[item->target], error);
}

/* Through a descriptor, so that what is changed is what was checked. */
bool kept_stamp(struct destination *destination, const struct kept_item *item, struct spot spot,
		struct error *error)
{
	const struct target *target = &destination->targets.items[item->target];
	const struct entry entry = { .mode = item->mode, .mtime = item->mtime, .owner = item->owner };
	struct stat status;

	if (!item->needs_stamp)
		return true;

	int fd = openat(spot.at, spot.leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	/* A file that is mounted here is somebody else's, and is for the next attempt to spare. */
	bool ok = fd >= 0 && fstat(fd, &status) == 0 && is_as_found(item, &status) &&
		  !directory_has_mounted(fd, "") &&
		  finish_file(target->stage_dir, fd, &entry, status.st_mode & 0777);

	io_close(fd);
	return ok || kept_fail_changed(destination, target, error);
}

void kept_free(struct kept *kept)
{
	free(kept->items);
	table_free(&kept->by_name);
	strings_free(&kept->doubtful);
	kept->items = NULL;
	kept->count = kept->capacity = 0;
}
