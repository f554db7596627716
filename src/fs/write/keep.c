/*
 * In the order in which a restore uses them: finding and judging an old file; the record of what is kept;
 * comparing a plain archive's bytes; deciding on hard links and copies; and the checks while publishing.
 */
#include "cachepipe/fs/write/keep.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/fs/write/write.h"
#include "fs/write/keep_record.h"

/* After this many files in a row that were not in memory, or not equal, only one in so many is compared. */
#define VAIN_LIMIT 16

/* The unit of `st_blocks`, whatever the size of the file system's blocks. */
#define STAT_BLOCK_SIZE 512

/* The longest tick of the clock that dates files. */
#define TICK (10 * MILLISECOND)

/* The files that one thread copies at a time. */
#define COPY_GRAIN 32

void keep_close(struct keeper *keeper)
{
	if (keeper->directory.size > 0)
		io_close(keeper->fd);
	buffer_free(&keeper->directory);
}

static const char *leaf_of(const struct target *target, const struct entry *entry)
{
	return name_leaf(strcmp(entry->name, target->name) == 0 ? target->path : entry->name);
}

static void learn_file_system(struct keeper *keeper, dev_t device)
{

	if (keeper->device == device)
		return;
	keeper->device = device;
	keeper->is_local = os_is_local(keeper->fd);
	keeper->is_overlay = os_file_system_of(keeper->fd) == OS_OVERLAYFS;
}

/* Opens the destination's directory that would hold an entry. That it is absent is remembered too. */
static int seek(struct keeper *keeper, const struct target *target, const struct entry *entry)
{
	const char *relative = name_within(entry->name, target->name);
	const char *known = buffer_text(&keeper->directory);
	bool is_target = strcmp(relative, ".") == 0;
	size_t top = is_target ? (size_t)(name_leaf(target->path) - target->path) : strlen(target->path);
	size_t below = (size_t)(name_leaf(relative) - relative);

	if (keeper->directory.size == top + 1 + below && memcmp(known, target->path, top) == 0 &&
	    known[top] == '/' && memcmp(known + top + 1, relative, below) == 0)
		return keeper->fd;
	if (keeper->directory.size > 0)
		io_close(keeper->fd);
	keeper->directory.size = 0;
	buffer_printf(&keeper->directory, "%.*s/%.*s", (int)top, target->path, (int)below, relative);
	keeper->fd = directory_open(AT_FDCWD, buffer_text(&keeper->directory));
	return keeper->fd;
}

static bool find_status(struct keeper *keeper, const struct target *target, const struct entry *entry,
			struct stat *status)
{
	int at = target->may_keep ? seek(keeper, target, entry) : -1;

	return at >= 0 && fstatat(at, leaf_of(target, entry), status, AT_SYMLINK_NOFOLLOW) == 0;
}

bool keep_find(struct keeper *keeper, const struct target *target, const struct entry *entry,
	       struct old_file *old)
{
	*old = (struct old_file){ 0 };
	if (!find_status(keeper, target, entry, &old->status) || !S_ISREG(old->status.st_mode))
		return false;
	learn_file_system(keeper, old->status.st_dev);
	old->is_on_overlay = keeper->is_overlay;
	return true;
}

int keep_open(const struct keeper *keeper, const struct target *target, const struct entry *entry)
{
	const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

	return os_open_sparing_atime(keeper->fd, leaf_of(target, entry), flags);
}

/* A write within the same tick as the last would leave the ctime as it is, so let that tick pass. */
static void wait_for_next_tick(const struct stat *status)
{
	int64_t now = clock_wall(), seconds = now / SECOND - status->st_ctim.tv_sec;

	if (seconds != 0 && seconds != 1)
		return;

	int64_t age = seconds * SECOND + now % SECOND - status->st_ctim.tv_nsec;

	if (age >= 0 && age < TICK)
		nanosleep(&(struct timespec){ .tv_nsec = (long)(TICK - age) }, NULL);
}

/* Whether the bytes from `start` to `end` hold no data (SEEK_DATA), or no hole (SEEK_HOLE). */
static bool is_free_of(int fd, int whence, uint64_t start, uint64_t end)
{
	off_t found = start < end ? lseek(fd, (off_t)start, whence) : (off_t)end;

	return found < 0 ? errno == ENXIO : (uint64_t)found >= end;
}

static bool has_holes_as_mapped(int fd, const struct stat *status, const struct extents *map)
{
	uint64_t size = (uint64_t)status->st_size, start = 0;

	/* Few blocks may also mean that the file system compresses. */
	if (!map)
		return status->st_blocks * STAT_BLOCK_SIZE >= status->st_size ||
		       is_free_of(fd, SEEK_HOLE, 0, size);
	for (const struct extent *data = map->items; data < map->items + map->count; data++) {
		if (!is_free_of(fd, SEEK_DATA, start, data->offset))
			return false;
		start = data->offset + data->size;
		if (!is_free_of(fd, SEEK_HOLE, data->offset, start))
			return false;
	}
	return is_free_of(fd, SEEK_DATA, start, size);
}

int keep_open_to_compare(struct keeper *keeper, const struct target *target, const struct entry *entry,
			 const struct extents *map, struct old_file *old)
{
	if ((uint64_t)old->status.st_size != entry->size)
		return -1;
	wait_for_next_tick(&old->status);

	int fd = keep_open(keeper, target, entry);

	if (fd < 0 || !has_holes_as_mapped(fd, &old->status, map)) {
		io_close(fd);
		return -1;
	}

	/* A network file system refuses a lease for reasons of its own. */
	enum stamp_writers writers = keeper->is_local ? stamp_find_writers(fd) : STAMP_WRITERS_UNKNOWN;

	old->has_writers = writers == STAMP_WRITERS;
	old->has_attributes = os_has_own_attributes(keeper->fd, fd);
	old->is_fit_for_stamp = writers == STAMP_NO_WRITERS && !old->has_attributes &&
				stamp_suits_device(&keeper->stamps, fd, old->status.st_dev);
	return fd;
}

bool kept_is_up_to_date(const struct stat *status, const struct entry *entry)
{
	return (status->st_mode & 07777) == entry->mode && clock_equal(status->st_mtim, entry->mtime);
}

bool keep_may_stay(const struct old_file *old, const struct entry *entry, struct owner owner_of_new_file)
{
	const struct stat *status = &old->status;

	if (status->st_uid != owner_of_new_file.user || status->st_gid != owner_of_new_file.group)
		return false;
	if (status->st_mode & (S_ISUID | S_ISGID | S_ISVTX) || old->has_attributes || old->has_writers)
		return false;
	return !old->is_on_overlay || (status->st_nlink == 1 && kept_is_up_to_date(status, entry));
}

static bool may_stay(const struct destination *destination, const struct entry *entry,
		     const struct old_file *old)
{
	return keep_may_stay(old, entry, destination->sets_owners ? entry->owner : destination->caller);
}

static uint64_t hash_status(const struct stat *status)
{
	const struct stamp stamp = stamp_of(status);

	return table_key_of((const char *)&stamp, sizeof(stamp)).low;
}

static bool is_as_found(const struct kept_item *item, const struct stat *status)
{
	return S_ISREG(status->st_mode) && hash_status(status) == item->status_hash;
}

static uint64_t hash_of_item(const void *context, uint32_t number)
{
	return ((const struct kept *)context)->items[number].name.low;
}

static struct kept_item *find(const struct kept *kept, const char *name)
{
	if (kept->count == 0)
		return NULL;

	const struct table_key key = table_key_of(name, strlen(name));
	uint32_t number;

	for (uint64_t probe = key.low; slots_next(&kept->by_name, &probe, &number);)
		if (kept->items[number].name.low == key.low && kept->items[number].name.high == key.high)
			return &kept->items[number];
	return NULL;
}

/* Whether a file cannot stay, unless the archive's hard links account for its other names. */
static bool is_undecided(const struct kept_item *item)
{
	return item->kind == ENTRY_FILE && (item->must_be_copied || item->names_unaccounted > 0);
}

struct kept_item *kept_find(const struct kept *kept, const char *name)
{
	struct kept_item *item = find(kept, name);

	return item && !is_undecided(item) ? item : NULL;
}

static struct kept_item item_of(const struct destination *destination, const struct target *target,
				const struct entry *entry)
{
	return (struct kept_item){
		.name = table_key_of(entry->name, strlen(entry->name)),
		.mtime = entry->mtime,
		.owner = entry->owner,
		.target = (uint32_t)(target - destination->targets.items),
		.mode = (uint16_t)entry->mode,
		.kind = (uint8_t)entry->kind,
	};
}

static bool record(struct destination *destination, const char *name, const struct kept_item *item,
		   struct error *error)
{
	struct kept *kept = &destination->kept;

	pthread_mutex_lock(&kept->lock);

	bool ok = kept->count < UINT32_MAX && array_grow(kept);

	if (ok) {
		kept->items[kept->count] = *item;
		ok = slots_add(&kept->by_name, hash_of_item, kept);
	}
	if (ok) {
		kept->count++;
		destination->targets.items[item->target].kept_count++;
		if (is_undecided(item))
			strings_add(&kept->to_copy, name);
	}
	pthread_mutex_unlock(&kept->lock);
	return ok || fail_memory(error);
}

bool keep_file(struct destination *destination, const struct target *target, const struct entry *entry,
	       const struct old_file *old, struct error *error)
{
	struct kept_item item = item_of(destination, target, entry);

	item.needs_update = !kept_is_up_to_date(&old->status, entry);
	item.must_be_copied = !may_stay(destination, entry, old);
	item.size = entry->size;
	item.status_hash = hash_status(&old->status);
	item.names_unaccounted = (uint32_t)old->status.st_nlink - 1;
	return record(destination, entry->name, &item, error);
}

void kept_free(struct kept *kept)
{
	free(kept->items);
	slots_free(&kept->by_name);
	strings_free(&kept->to_copy);
	kept->items = NULL;
	kept->count = kept->capacity = 0;
}

/* Waiting for a disk would cost more than writing to the page cache. tmpfs has no disk, and refuses. */
static ssize_t read_from_memory(struct keeper *keeper, int fd, void *data, size_t size, size_t offset)
{
	if (!keeper->plain_reads) {
		ssize_t count = os_read_cached(fd, data, size, offset);

		if (count >= 0 || errno != EOPNOTSUPP)
			return count;
		keeper->plain_reads = true;
	}
	return pread(fd, data, size, (off_t)offset);
}

static bool has_bytes_of(struct keeper *keeper, int fd, const struct payload *payload)
{
	uint8_t bytes[64 * KIB];
	size_t size = (size_t)payload->entry.size;

	for (size_t done = 0; done < size;) {
		size_t wanted = size - done < sizeof(bytes) ? size - done : sizeof(bytes);
		ssize_t count = read_from_memory(keeper, fd, bytes, wanted, done);

		if (count <= 0 || memcmp(bytes, payload->data + done, (size_t)count) != 0)
			return false;
		done += (size_t)count;
	}
	return true;
}

/*
 * With the bytes at hand, writing the file is always an option. So comparing does not pay where each call is
 * a round trip, nor for a file that would be copied anyway, nor for a program, which builds often relink.
 */
static bool keep_if_equal(struct keeper *keeper, struct destination *destination, const struct target *target,
			  const struct payload *payload)
{
	const struct entry *entry = &payload->entry;
	struct old_file old;
	struct error ignored;

	if (entry->mode & (S_IXUSR | S_IXGRP | S_IXOTH))
		return false;
	if (keeper->vain_comparisons >= VAIN_LIMIT && ++keeper->vain_comparisons % VAIN_LIMIT != 0)
		return false;
	if (!keep_find(keeper, target, entry, &old) || !keeper->is_local ||
	    !may_stay(destination, entry, &old))
		return false;

	int fd = keep_open_to_compare(keeper, target, entry, NULL, &old);

	if (fd < 0)
		return false;

	bool stays = may_stay(destination, entry, &old) && has_bytes_of(keeper, fd, payload);

	io_close(fd);
	keeper->vain_comparisons = stays ? 0 : keeper->vain_comparisons + 1;
	return stays && keep_file(destination, target, entry, &old, &ignored);
}

/* The merge gives a kept directory its mode and time, like any other. A target itself is always staged. */
static bool keep_directory(struct keeper *keeper, struct destination *destination,
			   const struct target *target, const struct entry *entry)
{
	struct stat status;
	struct error ignored;

	if (strcmp(entry->name, target->name) == 0 || !find_status(keeper, target, entry, &status) ||
	    !S_ISDIR(status.st_mode))
		return false;

	struct kept_item item = item_of(destination, target, entry);

	item.parent = NULL;
	item.kept_below = 0;
	item.has_work = true;
	return stage_dir_defer(target->stage_dir, &target->stage_dir->directories, entry, &ignored) &&
	       record(destination, entry->name, &item, &ignored);
}

bool keep_payload(struct keeper *keeper, struct destination *destination, const struct target *target,
		  const struct payload *payload)
{
	if (!target->may_keep || payload->kind != PAYLOAD_WHOLE)
		return false;
	if (payload->entry.kind == ENTRY_DIRECTORY)
		return keep_directory(keeper, destination, target, &payload->entry);
	return payload->entry.kind == ENTRY_FILE && keep_if_equal(keeper, destination, target, payload);
}

static const struct target *target_of(const struct destination *destination, const char *name)
{
	return name_find_top(name, destination->targets.items, destination->targets.count,
			     sizeof(struct target));
}

/* Either the hard link's name is one of the file's in the destination too, or the file cannot stay. */
static void account_for_link(struct destination *destination, struct keeper *keeper, const struct entry *link)
{
	struct kept_item *file = find(&destination->kept, link->link);

	if (!file || file->kind != ENTRY_FILE || file->must_be_copied)
		return;

	const struct target *target = target_of(destination, link->name);
	struct stat status;

	if (file->names_unaccounted > 0 && target && find_status(keeper, target, link, &status) &&
	    is_as_found(file, &status)) {
		file->names_unaccounted--;
		return;
	}
	file->must_be_copied = true;
	strings_add(&destination->kept.to_copy, link->link);
}

/* A link that is kept loses its `link`, which tells finishing not to make it. */
static bool keep_link(struct destination *destination, struct entry *link, struct error *error)
{
	const struct kept_item *file = kept_find(&destination->kept, link->link);

	if (!file || file->kind != ENTRY_FILE)
		return true;

	struct kept_item item = item_of(destination, target_of(destination, link->name), link);

	item.status_hash = file->status_hash;
	link->link = NULL;
	return record(destination, link->name, &item, error);
}

static bool decide_on_links(struct destination *destination, struct error *error)
{
	struct keeper keeper = { 0 };

	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		const struct deferred *links = &destination->stage_dirs.items[i]->hardlinks;

		for (size_t j = 0; j < links->count; j++)
			account_for_link(destination, &keeper, &links->items[j].entry);
	}
	keep_close(&keeper);
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		const struct deferred *links = &destination->stage_dirs.items[i]->hardlinks;

		for (size_t j = 0; j < links->count; j++)
			if (!keep_link(destination, &links->items[j].entry, error))
				return false;
	}
	return true;
}

/* Leaves in `to_copy` the names of the files that cannot stay, each once. */
static void list_copies(struct destination *destination)
{
	struct strings *names = &destination->kept.to_copy;
	size_t count = 0;

	if (names->count > 1)
		qsort(names->items, names->count, sizeof(*names->items), name_compare_indirect);
	for (size_t i = 0; i < names->count; i++) {
		char *name = names->items[i];
		const struct kept_item *item = find(&destination->kept, name);
		bool is_repeated = count > 0 && strcmp(names->items[count - 1], name) == 0;

		if (!item || !is_undecided(item) || is_repeated) {
			free(name);
			continue;
		}
		destination->targets.items[item->target].kept_count--;
		names->items[count++] = name;
	}
	names->count = count;
}

bool kept_fail_changed(struct destination *destination, const struct target *target, struct error *error)
{
	destination->kept.has_changed = true;
	return fail(error, ERROR_CHANGED, "%s changed while it was being restored", target->path);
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
	int fd = find_status(keeper, target, &entry, &status) ? keep_open(keeper, target, &entry) : -1;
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
		ok = stage_copy(destination, &keeper, &cursor, destination->kept.to_copy.items[i], error);
	directory_leave(&cursor);
	keep_close(&keeper);
	return ok;
}

bool kept_decide(struct destination *destination, struct error *error)
{
	if (destination->kept.count == 0)
		return true;
	if (!decide_on_links(destination, error))
		return false;
	list_copies(destination);
	return thread_loop(destination->kept.to_copy.count, COPY_GRAIN, destination->workers,
			   destination->cancel, stage_copies, destination, error);
}

void keep_note_pass(struct destination *destination, int64_t began)
{
	int64_t now = clock_now();

	destination->kept.pass_began_at = stamp_clock() - (now - began);
	destination->kept.fresh_until = now + (now - began);
}

bool kept_are_fresh(const struct kept *kept)
{
	return clock_now() < kept->fresh_until;
}

/* Another restore that had replaced or updated a file there would have moved the directory's ctime. */
bool kept_are_undisturbed_in(const struct kept *kept, int directory)
{
	struct stat status;

	if (!os_is_local(directory) || fstat(directory, &status) != 0)
		return false;

	const struct stamp stamp = stamp_of(&status);

	return stamp_is_settled(&stamp, kept->pass_began_at);
}

bool kept_check(struct destination *destination, const struct kept_item *item, struct location location,
		struct error *error)
{
	struct stat status;

	if (fstatat(location.at, location.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    is_as_found(item, &status))
		return true;
	return kept_fail_changed(destination, &destination->targets.items[item->target], error);
}

/* The file is changed through a descriptor, so that what is changed is what was checked. */
bool kept_update(struct destination *destination, const struct kept_item *item, struct location location,
		 struct error *error)
{
	const struct target *target = &destination->targets.items[item->target];
	const struct entry entry = { .mode = item->mode, .mtime = item->mtime, .owner = item->owner };
	struct stat status;

	if (!item->needs_update)
		return true;

	int fd =
		openat(location.at, location.leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	/* A file that is mounted here is somebody else's, and is for the next attempt to spare. */
	bool ok = fd >= 0 && fstat(fd, &status) == 0 && is_as_found(item, &status) &&
		  !os_is_mount_point(fd, "") &&
		  write_file_status(target->stage_dir, fd, &entry, status.st_mode & 0777);

	io_close(fd);
	return ok || kept_fail_changed(destination, target, error);
}
