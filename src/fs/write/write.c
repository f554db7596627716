/*
 * Workers write each entry as it comes. What depends on other entries waits in the stage directory's lists
 * until all are written: the size and status of a file that came in pieces, hard links, and the modes and
 * times of directories. Last, the tree is counted against what was written.
 */
#include "cachepipe/fs/write/write.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/fs/path/directory.h"
#include "fs/write/descend.h"
#include "fs/write/keep_record.h"
#include "fs/write/remove.h"

#define WRITE_FLAGS (O_WRONLY | O_NOFOLLOW | O_CLOEXEC)

static int create(struct stage_dir *stage_dir, int at, const char *leaf, mode_t mode)
{
	int fd = openat(at, leaf, WRITE_FLAGS | O_CREAT | O_EXCL, mode);

	if (fd >= 0)
		stage_dir->files_made++;
	return fd;
}

/* A network file system may report a failed write only here. */
static bool close_written(int fd, bool ok)
{
	if (ok)
		return close(fd) == 0 || errno == EINTR;
	io_close(fd);
	return false;
}

static bool write_file(struct stage_dir *stage_dir, int at, const char *leaf, const struct payload *payload)
{
	const struct entry *entry = &payload->entry;
	int fd = create(stage_dir, at, leaf, entry->mode);
	bool ok = fd >= 0 && io_write(fd, payload->data, entry->size) &&
		  write_file_status(stage_dir, fd, entry, entry->mode & ~stage_dir->mask);

	if (ok && payload->written && stage_dir->suits_stamps)
		ok = fstat(fd, payload->written) == 0;
	return close_written(fd, ok);
}

static bool has_one_name(int fd)
{
	struct stat status;

	errno = EEXIST;
	return fstat(fd, &status) == 0 && status.st_nlink <= 1;
}

/*
 * Whichever piece comes first creates the file. If it vanishes, another does so again, and the count is off.
 */
static bool write_piece(struct stage_dir *stage_dir, int at, const char *leaf, const struct payload *payload)
{
	const uint8_t *data = payload->data;
	int fd = create(stage_dir, at, leaf, 0600);

	if (fd < 0 && errno == EEXIST)
		fd = openat(at, leaf, WRITE_FLAGS);

	bool ok = fd >= 0 && has_one_name(fd);

	for (size_t i = 0; ok && i < payload->extent_count; i++) {
		ok = io_write_at(fd, data, payload->extents[i].size, payload->extents[i].offset);
		data += payload->extents[i].size;
	}
	return close_written(fd, ok);
}

static bool write_symlink(struct stage_dir *stage_dir, int at, const char *leaf, const struct entry *entry)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	if (symlinkat(entry->link, at, leaf) != 0)
		return false;
	stage_dir->files_made++;
	if (stage_dir->sets_owners &&
	    fchownat(at, leaf, entry->owner.user, entry->owner.group, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	return utimensat(at, leaf, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool write_now(struct stage_dir *stage_dir, int at, const char *leaf, const struct payload *payload)
{
	if (payload->kind != PAYLOAD_WHOLE)
		return write_piece(stage_dir, at, leaf, payload);
	switch (payload->entry.kind) {
	case ENTRY_FILE:
		return write_file(stage_dir, at, leaf, payload);
	case ENTRY_SYMLINK:
		return write_symlink(stage_dir, at, leaf, &payload->entry);
	case ENTRY_DIRECTORY:
		/* A worker that is further on may have needed it already. */
		return mkdirat(at, leaf, 0777) == 0 || errno == EEXIST;
	default:
		return true;
	}
}

bool write_payload(struct stage_dir *stage_dir, struct cursor *cursor, const struct payload *payload,
		   struct error *error)
{
	const struct entry *entry = &payload->entry;
	const char *leaf;
	int at = directory_seek(cursor, stage_dir->tree, entry->name, true, &leaf);

	if (at < 0 || !write_now(stage_dir, at, leaf, payload))
		return stage_dir_fail(stage_dir, entry->name, error);
	if (payload->kind == PAYLOAD_FIRST_PIECE)
		return stage_dir_defer(stage_dir, &stage_dir->large_files, entry, error);
	if (entry->kind == ENTRY_DIRECTORY)
		return stage_dir_defer(stage_dir, &stage_dir->directories, entry, error);
	if (entry->kind == ENTRY_HARDLINK)
		return stage_dir_defer(stage_dir, &stage_dir->hardlinks, entry, error);
	return true;
}

bool write_copy(struct stage_dir *stage_dir, struct cursor *cursor, const struct entry *entry, int source,
		struct error *error)
{
	const char *leaf;
	int at = directory_seek(cursor, stage_dir->tree, entry->name, true, &leaf);
	int fd = at < 0 ? -1 : create(stage_dir, at, leaf, 0600);
	bool ok = fd >= 0 && move_copy_data(source, fd, (off_t)entry->size) &&
		  write_file_status(stage_dir, fd, entry, 0600);

	return close_written(fd, ok) || stage_dir_fail(stage_dir, entry->name, error);
}

/* Items that one thread takes at a time: enough to be worth starting one for. */
#define GRAIN 128

/* The context of a loop over one of a stage directory's lists. */
struct finishing {
	const struct destination *destination;
	struct stage_dir *stage_dir;
	bool is_last_try; /* For hard links. */
};

bool write_file_status(const struct stage_dir *stage_dir, int fd, const struct entry *entry,
		       unsigned present_mode)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	if (stage_dir->sets_owners && fchown(fd, entry->owner.user, entry->owner.group) != 0)
		return false;
	if (entry->mode != present_mode && fchmod(fd, entry->mode) != 0)
		return false;
	return futimens(fd, times) == 0;
}

static bool finish_large_file(const struct stage_dir *stage_dir, int at, const char *leaf,
			      const struct entry *entry)
{
	int fd = openat(at, leaf, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	bool ok = fd >= 0 && fstat(fd, &status) == 0;

	/* Only a file that ends in a hole is still short. */
	if (ok && (uint64_t)status.st_size != entry->size)
		ok = ftruncate(fd, (off_t)entry->size) == 0;
	ok = ok && write_file_status(stage_dir, fd, entry, status.st_mode & 0777);
	io_close(fd);
	return ok;
}

static bool finish_large_files(void *context, size_t first, size_t end, struct error *error)
{
	const struct stage_dir *stage_dir = ((struct finishing *)context)->stage_dir;
	struct cursor cursor = { 0 };
	bool ok = true;

	for (size_t i = first; ok && i < end; i++) {
		const struct entry *entry = &stage_dir->large_files.items[i].entry;
		const char *leaf;
		int at = directory_seek(&cursor, stage_dir->tree, entry->name, false, &leaf);

		ok = (at >= 0 && finish_large_file(stage_dir, at, leaf, entry)) ||
		     stage_dir_fail(stage_dir, entry->name, error);
	}
	directory_leave(&cursor);
	return ok;
}

/* Between two file systems a link becomes a copy. */
static bool link_from(const struct stage_dir *source, struct cursor *cursor, const char *name,
		      struct location to)
{
	struct location from;

	from.at = directory_seek(cursor, source->tree, name, false, &from.leaf);
	if (from.at < 0)
		return false;
	return linkat(from.at, from.leaf, to.at, to.leaf, 0) == 0 || (errno == EXDEV && move_copy(from, to));
}

/*
 * The file may belong to another PATH, and so be in any of the stage directories. `*source` is tried first.
 */
static bool link_from_any(const struct destination *destination, size_t *source, struct cursor *cursor,
			  const char *name, struct location to)
{
	for (size_t tried = 0; tried < destination->stage_dirs.count; tried++) {
		if (link_from(destination->stage_dirs.items[*source], cursor, name, to))
			return true;
		if (errno != ENOENT)
			break;
		*source = (*source + 1) % destination->stage_dirs.count;
	}
	return false;
}

static bool fail_dangling(const struct destination *destination, const struct entry *entry,
			  struct error *error)
{
	for (size_t i = 0; i < destination->stage_dirs.count; i++)
		if (!write_count_staged(destination, destination->stage_dirs.items[i], error))
			return false;
	return fail(error, ERROR_CORRUPT,
		    "the archive is damaged: '%s' is a hard link to '%s', which is not in it", entry->name,
		    entry->link);
}

/* A link that is made loses its `link`. One to a link that is not made yet is left for the last try. */
static bool make_hardlinks(void *context, size_t first, size_t end, struct error *error)
{
	const struct finishing *finishing = context;
	const struct destination *destination = finishing->destination;
	struct stage_dir *stage_dir = finishing->stage_dir;
	struct cursor from_cursor = { 0 }, to_cursor = { 0 };
	size_t source = 0;
	bool ok = true;

	while (destination->stage_dirs.items[source] != stage_dir)
		source++;
	for (size_t i = first; ok && i < end; i++) {
		struct entry *entry = &stage_dir->hardlinks.items[i].entry;
		struct location to;

		if (!entry->link)
			continue;
		to.at = directory_seek(&to_cursor, stage_dir->tree, entry->name, false, &to.leaf);
		if (to.at >= 0 && link_from_any(destination, &source, &from_cursor, entry->link, to)) {
			entry->link = NULL;
			stage_dir->files_made++;
		} else if (errno != ENOENT) {
			ok = stage_dir_fail(stage_dir, entry->name, error);
		} else if (finishing->is_last_try) {
			ok = fail_dangling(destination, entry, error);
		}
	}
	directory_leave(&from_cursor);
	directory_leave(&to_cursor);
	return ok;
}

static bool for_each(const struct deferred *list, thread_loop_body *body, struct finishing *finishing,
		     struct error *error)
{
	const struct destination *destination = finishing->destination;

	return thread_loop(list->count, GRAIN, destination->workers, destination->cancel, body, finishing,
			   error);
}

static bool finish_files(const struct destination *destination, struct error *error)
{
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		struct finishing finishing = { .destination = destination,
					       .stage_dir = destination->stage_dirs.items[i] };

		if (!for_each(&finishing.stage_dir->large_files, finish_large_files, &finishing, error))
			return false;
		stage_dir_clear(&finishing.stage_dir->large_files);
	}
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		struct finishing finishing = { .destination = destination,
					       .stage_dir = destination->stage_dirs.items[i] };
		struct deferred *links = &finishing.stage_dir->hardlinks;

		if (!for_each(links, make_hardlinks, &finishing, error))
			return false;
		finishing.is_last_try = true;
		if (!make_hardlinks(&finishing, 0, links->count, error))
			return false;
		stage_dir_clear(links);
	}
	return true;
}

/* A directory stays for another directory, and gives way to anything else only if it is empty. */
static bool remove_earlier(struct stage_dir *stage_dir, int at, const char *leaf, const struct entry *entry)
{
	if (unlinkat(at, leaf, 0) == 0) {
		stage_dir->files_made--;
		return true;
	}
	if (errno != EISDIR)
		return errno == ENOENT;
	return entry->kind == ENTRY_DIRECTORY || unlinkat(at, leaf, AT_REMOVEDIR) == 0;
}

bool write_make_way(const struct destination *destination, struct stage_dir *stage_dir,
		    const struct entry *entry, struct error *error)
{
	const char *leaf;

	if (strcmp(entry->name, ".") == 0)
		return true;

	/* The hard links so far must get the earlier file, as they do from tar. */
	if (!finish_files(destination, error))
		return false;

	int at = directory_open_parent(stage_dir->tree, entry->name, &leaf);
	bool ok = at >= 0 && remove_earlier(stage_dir, at, leaf, entry);

	io_close(at);
	stage_dir->rewritten = true;
	return ok || stage_dir_fail(stage_dir, entry->name, error);
}

static bool remove_unwanted(struct stage_dir *stage_dir, const struct cancel *cancel, struct error *error)
{
	for (size_t i = 0; i < stage_dir->unwanted.count; i++) {
		const struct entry *entry = &stage_dir->unwanted.items[i].entry;
		struct removal removal = { .cancel = cancel };
		const char *leaf;
		int at = directory_open_parent(stage_dir->tree, entry->name, &leaf);
		bool ok = at < 0 ? errno == ENOENT
				 : remove_tree(at, leaf, leaf, entry->kind == ENTRY_DIRECTORY, &removal);

		io_close(at);
		stage_dir->rewritten = true;
		stage_dir->files_made -= removal.files;
		if (!ok)
			return cancel_check(cancel, error) && stage_dir_fail(stage_dir, entry->name, error);
	}
	return true;
}

bool write_directory_status(const struct stage_dir *stage_dir, int fd, const struct entry *entry,
			    unsigned present_mode)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	if (stage_dir->sets_owners &&
	    fchownat(fd, "", entry->owner.user, entry->owner.group, AT_EMPTY_PATH) != 0)
		return false;
	if (utimensat(fd, ".", times, 0) != 0)
		return false;
	return entry->mode == present_mode || directory_chmod(fd, entry->mode);
}

static bool is_shut(const struct entry *entry)
{
	return !(entry->mode & S_IRUSR) || !(entry->mode & S_IXUSR);
}

/*
 * A directory that is kept gets its mode and time from the merge. `was_there` is false if it is not staged.
 */
static bool finish_staged_directory(const struct destination *destination, const struct stage_dir *stage_dir,
				    const struct entry *entry, bool *was_there, struct error *error)
{
	*was_there = false;
	if (kept_find(&destination->kept, entry->name))
		return true;

	int fd = directory_open(stage_dir->tree, entry->name);
	bool ok = fd >= 0 ? write_directory_status(stage_dir, fd, entry, 0777 & ~stage_dir->mask)
			  : stage_dir->rewritten && (errno == ENOENT || errno == ENOTDIR);

	*was_there = fd >= 0;
	io_close(fd);
	return ok || stage_dir_fail(stage_dir, entry->name, error);
}

static bool finish_open_directories(void *context, size_t first, size_t end, struct error *error)
{
	const struct finishing *finishing = context;
	struct stage_dir *stage_dir = finishing->stage_dir;

	for (size_t i = first; i < end; i++) {
		const struct entry *entry = &stage_dir->directories.items[i].entry;
		bool was_there = false;

		if (!is_shut(entry) &&
		    !finish_staged_directory(finishing->destination, stage_dir, entry, &was_there, error))
			return false;
		stage_dir->directories_made += was_there;
	}
	return true;
}

static int compare_deferred(const void *a, const void *b)
{
	const struct deferred_item *left = a, *right = b;
	int order = name_compare(left->entry.name, right->entry.name);

	return order != 0 ? order : (left->order > right->order) - (left->order < right->order);
}

static void keep_latest(struct deferred *list)
{
	size_t kept = 0;

	if (list->count > 1)
		qsort(list->items, list->count, sizeof(*list->items), compare_deferred);
	for (size_t i = 0; i < list->count; i++) {
		if (i + 1 < list->count &&
		    strcmp(list->items[i].entry.name, list->items[i + 1].entry.name) == 0)
			free((char *)list->items[i].entry.name);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
}

bool write_finish(const struct destination *destination, struct error *error)
{
	if (!finish_files(destination, error))
		return false;
	for (size_t i = 0; i < destination->stage_dirs.count; i++) {
		struct stage_dir *stage_dir = destination->stage_dirs.items[i];
		struct finishing finishing = { .destination = destination, .stage_dir = stage_dir };

		keep_latest(&stage_dir->directories);
		if (!remove_unwanted(stage_dir, destination->cancel, error) ||
		    !for_each(&stage_dir->directories, finish_open_directories, &finishing, error))
			return false;
	}
	return true;
}

/* Backwards is deepest first. */
bool write_shut_directories(const struct destination *destination, const struct stage_dir *stage_dir,
			    struct error *error)
{
	for (size_t i = stage_dir->directories.count; i-- > 0;) {
		const struct entry *entry = &stage_dir->directories.items[i].entry;
		bool was_there;

		if (is_shut(entry) &&
		    !finish_staged_directory(destination, stage_dir, entry, &was_there, error))
			return false;
	}
	return true;
}

const struct entry *write_find_directory(const struct stage_dir *stage_dir, const char *name)
{
	const struct deferred *list = &stage_dir->directories;

	return list->count
		       ? bsearch(&name, list->items, list->count, sizeof(*list->items), name_compare_indirect)
		       : NULL;
}

/* A restore that has nothing to wait for publishes well within this, and counts only once. */
#define FRESH_FOR (250 * MILLISECOND)

struct count {
	struct stage_dir *stage_dir;
	const char *top; /* The name that is being counted again; NULL in the first count. */
	_Atomic uint64_t files, directories;
};

static bool list(const struct stage_dir *stage_dir, const char *name, struct listing *listing,
		 struct strings *below)
{
	int fd = directory_open(stage_dir->tree, name);
	bool ok = fd >= 0 && listing_read(listing, fd);

	io_close(fd);
	for (size_t i = 0; ok && i < listing->count; i++)
		if (listing->items[i].is_directory)
			strings_add(below, listing->items[i].name);
	return ok;
}

static bool record(struct stage_dir *stage_dir, const char *name, size_t names)
{
	pthread_mutex_lock(&stage_dir->lock);

	uint64_t *size = table_at_name(&stage_dir->sizes, name, strlen(name));

	if (size)
		*size = names + 1;
	pthread_mutex_unlock(&stage_dir->lock);
	return size;
}

static bool count_directory(void *context, const char *name, struct strings *below, struct error *error)
{
	struct count *count = context;
	struct listing listing = { 0 };
	bool ok = list(count->stage_dir, name, &listing, below) &&
		  record(count->stage_dir, name, listing.count);

	if (!ok)
		stage_dir_fail(count->stage_dir, name, error);
	count->files += listing.count - below->count;
	count->directories++;
	listing_free(&listing);
	return ok;
}

/* Two directories that the file system takes for one are merged by it without an error. */
static bool check_spellings(const struct stage_dir *stage_dir, struct error *error)
{
	for (size_t i = 0; i < stage_dir->directories.count; i++) {
		const char *name = stage_dir->directories.items[i].entry.name;
		bool was_listed = table_find_name(&stage_dir->sizes, name, strlen(name)) > 0;

		if (!was_listed && !stage_dir_check_spelling(stage_dir, name, error))
			return false;
	}
	return true;
}

bool write_count_staged(const struct destination *destination, struct stage_dir *stage_dir,
			struct error *error)
{
	struct count count = { .stage_dir = stage_dir };

	if (!descend(destination->workers, destination->cancel, count_directory, &count, error) ||
	    !check_spellings(stage_dir, error))
		return false;

	/* There may be more directories: those above the entries, which the archive only implies. */
	if (count.files != stage_dir->files_made || count.directories < stage_dir->directories_made)
		return stage_dir_fail_vanished(stage_dir, error);
	return true;
}

bool write_check_count(const struct stage_dir *stage_dir, const char *name, size_t names, struct error *error)
{
	uint64_t size = table_find_name(&stage_dir->sizes, name, strlen(name));

	return names == (size > 0 ? size - 1 : 0) || stage_dir_fail_vanished(stage_dir, error);
}

static bool count_again(void *context, const char *relative, struct strings *below, struct error *error)
{
	const struct count *count = context;
	struct listing listing = { 0 };
	AUTO_FREE char *name = name_join(count->top, relative);
	bool ok;

	if (list(count->stage_dir, name, &listing, below))
		ok = write_check_count(count->stage_dir, name, listing.count, error);
	else /* By now a directory may shut its owner out. */
		ok = errno == EACCES || stage_dir_fail(count->stage_dir, name, error);
	listing_free(&listing);
	return ok;
}

bool write_recount(const struct destination *destination, const struct target *target, struct error *error)
{
	struct count count = { .stage_dir = target->stage_dir, .top = target->name };

	if (clock_now() - destination->finished_at < FRESH_FOR)
		return true;
	return descend(destination->workers, destination->cancel, count_again, &count, error);
}
