#include "fs/write/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/write/finish.h"
#include "cachepipe/fs/write/marker.h"
#include "fs/path/listing.h"
#include "fs/write/descend.h"

struct run {
	const struct merge *merge;
	struct deferred last; /* Directories whose mode must wait until nothing below them is left to do. */
};

/* Two directories that collide. */
struct pair {
	const struct merge *merge;
	const char *relative;
	int from, to;
	struct listing staged, present;
	enum move_result (*move_file)(struct spot from, struct spot to);
};

static bool fail_on(const struct pair *pair, const char *action, const char *leaf, struct error *error)
{
	bool at_top = strcmp(pair->relative, ".") == 0;

	return cancel_check(pair->merge->destination->cancel, error) &&
	       fail_errno(error, "cannot %s %s/%s%s%s", action, pair->merge->target->path,
			  at_top ? "" : pair->relative, at_top ? "" : "/", leaf);
}

/* Deals with what the directory holds and the archive does not. */
static bool tidy_up(struct pair *pair, struct error *error)
{
	bool clean = pair->merge->destination->clean;

	if (clean)
		listing_sort(&pair->staged);
	for (size_t i = 0; i < pair->present.count; i++) {
		const struct listing_item *item = &pair->present.items[i];

		if (strcmp(item->name, MARKER_NAME) == 0)
			marker_clear(pair->to);
		else if (text_starts_with(item->name, STAGE_DIR_PREFIX))
			stage_dir_sweep_one(pair->to, item->name, item->is_directory);
		else if (clean && !listing_has(&pair->staged, item->name) &&
			 !merge_clean(pair->merge, pair->to, pair->relative, item, false, error))
			return false;
	}
	return true;
}

static bool move_in(const struct pair *pair, const struct listing_item *item, struct strings *below,
		    struct error *error)
{
	const struct spot from = { pair->from, item->name }, to = { pair->to, item->name };
	enum move_result result = item->is_directory ? move_directory(from, to) : pair->move_file(from, to);

	if (result == MOVE_BLOCKED && item->is_directory)
		return strings_add(below, item->name) || fail_memory(error);
	if (result == MOVE_BLOCKED) {
		char *relative = name_join(pair->relative, item->name);
		bool evicted =
			relative ? merge_evict(pair->merge, to, relative, false, error) : fail_memory(error);

		free(relative);
		if (!evicted)
			return false;
		result = move_file(from, to);
	}
	return result == MOVE_DONE || fail_on(pair, "replace", item->name, error);
}

/* Another user's directory, such as the root of a volume, can be filled but not stamped. */
static bool stamp(const struct merge *merge, int fd, const struct entry *entry, struct error *error)
{
	struct stat status;

	if (fstat(fd, &status) == 0 && finish_directory(fd, entry, status.st_mode & 0777))
		return true;
	if (errno != EPERM)
		return fail_errno(error, "cannot set the mode and time of %s/%s", merge->target->path,
				  entry->name);
	warning(merge->destination->warnings,
		"'%s' in %s belongs to another user, and keeps its own mode and time", entry->name,
		merge->target->path);
	return true;
}

/* A directory that the archive only implies keeps the mode that it had. */
static bool settle(struct run *run, const struct pair *pair, const struct stat *before, struct error *error)
{
	const struct target *target = run->merge->target;
	char *name = name_join(target->name, pair->relative);

	if (!name)
		return fail_memory(error);

	const struct entry *saved = finish_find_directory(target->stage_dir, name);
	struct entry entry = { .mode = before->st_mode & 0777, .mtime.tv_nsec = UTIME_OMIT };

	free(name);
	entry = saved ? *saved : entry;
	entry.name = pair->relative;
	if (!(entry.mode & S_IXUSR) || strcmp(pair->relative, ".") == 0)
		return stage_dir_defer(target->stage_dir, &run->last, &entry, error);
	return stamp(run->merge, pair->to, &entry, error);
}

static bool merge_pair(struct run *run, struct pair *pair, struct strings *below, struct error *error)
{
	struct stat before;

	pair->move_file = move_prefers_exchange(pair->to) ? move_by_exchange : move_file;
	directory_grant(pair->from, &before);
	directory_grant(pair->to, &before);
	if (!listing_read(&pair->staged, pair->from) || !listing_read(&pair->present, pair->to))
		return fail_on(pair, "read", "", error);
	if (!tidy_up(pair, error))
		return false;
	for (size_t i = 0; i < pair->staged.count; i++) {
		const struct listing_item *item = &pair->staged.items[i];

		if (!cancel_check(run->merge->destination->cancel, error) ||
		    (strcmp(item->name, MARKER_NAME) != 0 && !move_in(pair, item, below, error)))
			return false;
	}
	return settle(run, pair, &before, error);
}

static bool merge_directory(void *context, const char *directory, struct strings *below, struct error *error)
{
	struct run *run = context;
	struct pair pair = { .merge = run->merge, .relative = directory };

	pair.from = directory_open(run->merge->from, directory);
	pair.to = pair.from < 0 ? -1 : directory_open(run->merge->to, directory);

	bool ok = pair.to >= 0 ? merge_pair(run, &pair, below, error) : fail_on(&pair, "open", "", error);

	listing_free(&pair.staged);
	listing_free(&pair.present);
	io_close(pair.from);
	io_close(pair.to);
	return ok;
}

/*
 * Parents were visited first, so backwards is deepest first. The top is last, once the marker is out
 * of it.
 */
static bool stamp_last(const struct run *run, struct error *error)
{
	const struct merge *merge = run->merge;
	bool ok = true;

	for (size_t i = run->last.count; ok && i-- > 0;) {
		const struct entry *entry = &run->last.items[i].entry;
		int fd = directory_open(merge->to, entry->name);

		if (fd < 0 || (i == 0 && unlinkat(fd, MARKER_NAME, 0) != 0 && errno != ENOENT))
			ok = fail_errno(error, "cannot finish %s/%s", merge->target->path, entry->name);
		else
			ok = stamp(merge, fd, entry, error);
		io_close(fd);
	}
	if (!ok)
		marker_place(merge->to, &(bool){ false });
	return ok;
}

bool merge_run(const struct merge *merge, struct error *error)
{
	const struct destination *destination = merge->destination;
	struct run run = { .merge = merge };
	struct stat before;

	directory_grant(merge->from, &before);

	int lock = marker_lock(merge->to, merge->target->path, destination->cancel, error);
	bool ok = lock >= 0 &&
		  descend(destination->workers, destination->cancel, merge_directory, &run, error) &&
		  stamp_last(&run, error);

	io_close(lock);
	stage_dir_clear(&run.last);
	return ok;
}
