/*
 * A merge walks a directory of the destination together with the staged one, twice. The *survey* changes
 * nothing, and looks for whatever would stop the merge half-way. It also notes which kept directories are
 * right already. The merge proper then passes those by, moves every other staged name in by a rename, and
 * descends only where two directories collide.
 *
 * Both walks may have to remove a directory that is in the way, or what --clean takes away. That comes first
 * here, and the survey calls it as a dry run.
 */
#include "fs/write/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/stage_dir.h"
#include "cachepipe/fs/write/write.h"
#include "fs/share/latch.h"
#include "fs/write/descend.h"
#include "fs/write/keep_record.h"
#include "fs/write/remove.h"

static bool is_top(const char *relative)
{
	return strcmp(relative, ".") == 0;
}

/* The record of the entry `leaf` in a directory of the target, if that entry is kept. Either may be ".". */
static struct kept_item *find_kept(const struct merge *merge, const char *directory, const char *leaf)
{
	const char *parts[] = { merge->target->name, directory, leaf };
	char name[NAME_LIMIT + 2], *end = name;

	if (merge->target->kept_count == 0)
		return NULL;
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		if (is_top(parts[i]))
			continue;
		if (strlen(parts[i]) >= (size_t)(name + sizeof(name) - end))
			return NULL;
		end = stpcpy(end, parts[i]);
		*end++ = '/';
	}
	end[-1] = '\0';
	return kept_find(&merge->destination->kept, name);
}

/* The context in which `remove_tree` asks what to spare. */
struct removal_check {
	const struct merge *merge;
	bool dry_run;
	bool is_blocked; /* Another restore is at work in what was to go, or there is no telling. */
	struct error *error;
};

/* Blocks the removal if the marker at the absolute path `marker` is another restore's turn. */
static void look_for_turn(struct removal_check *check, const char *marker)
{
	AUTO_FREE char *directory = text_copy(marker);

	path_to_parent(directory);

	int fd = directory_open(AT_FDCWD, directory);

	if (fd >= 0 && !turn_check_in(check->merge->turn, fd, directory, check->error))
		check->is_blocked = true;
	io_close(fd);
}

/* The real removal can open a directory that its owner has shut, so a dry run that cannot has not failed. */
static bool try_removal(struct location location, const char *name, bool is_directory,
			struct removal *removal)
{
	return remove_tree(location.at, location.leaf, name, is_directory, removal) ||
	       (removal->dry_run && errno == EACCES);
}

static bool is_precious(void *context, const char *path, bool is_directory)
{
	struct removal_check *check = context;
	const char *leaf = name_leaf(path);

	if (check->dry_run && strcmp(leaf, MARKER_NAME) == 0)
		look_for_turn(check, path);
	return (is_directory ? strcmp(leaf, ".git") == 0 : os_is_mount_point(AT_FDCWD, path)) ||
	       path_is_among(check->merge->destination->own, path, ".");
}

bool merge_evict(const struct merge *merge, struct location location, const char *relative, bool dry_run,
		 struct error *error)
{
	const struct destination *destination = merge->destination;
	struct removal_check check = { .merge = merge, .dry_run = dry_run, .error = error };
	struct removal removal = {
		.spare = is_precious, .context = &check, .cancel = destination->cancel, .dry_run = dry_run
	};
	AUTO_FREE char *path = name_join(merge->target->path, relative);

	if (!try_removal(location, path, true, &removal))
		return cancel_check(destination->cancel, error) &&
		       fail_errno(error, "cannot remove %s", path);
	if (check.is_blocked)
		return false;
	if (removal.spared)
		return fail(
			error, ERROR_FAILED,
			"the archive has a file or link where the directory %s stands, which is or holds a "
			".git, a mount point or the store (move it away)",
			path);
	if (!dry_run)
		warning(destination->warnings,
			"removed the directory %s: the archive has a file or link there", path);
	return true;
}

static bool is_spared_by_clean(void *context, const char *name, bool is_directory)
{
	struct removal_check *check = context;
	const struct destination *destination = check->merge->destination;
	const struct target *target = check->merge->target;
	const char *relative = name_within(name, target->name), *leaf = name_leaf(relative);

	if (check->dry_run && strcmp(leaf, MARKER_NAME) == 0) {
		AUTO_FREE char *marker = name_join(target->path, relative);

		look_for_turn(check, marker);
	}
	return text_starts_with(leaf, STAGE_DIR_PREFIX) ||
	       path_is_among(destination->own, target->path, relative) ||
	       pattern_rules_judge(destination->excludes, name, is_directory) == PATTERN_IGNORED;
}

/* Removes an item that the archive lacks from the directory `at`, but for what --clean spares. */
static bool clean_away(const struct merge *merge, int at, const char *directory,
		       const struct listing_item *item, bool dry_run, struct error *error)
{
	const struct target *target = merge->target;
	struct cancel *cancel = merge->destination->cancel;
	struct removal_check check = { .merge = merge, .dry_run = dry_run, .error = error };
	struct removal removal = {
		.spare = is_spared_by_clean, .context = &check, .cancel = cancel, .dry_run = dry_run
	};
	AUTO_FREE char *relative = name_join(directory, item->name);
	AUTO_FREE char *name = name_join(target->name, relative);

	if (!try_removal((struct location){ at, item->name }, name, item->is_directory, &removal))
		return cancel_check(cancel, error) &&
		       fail_errno(error, "cannot clean away %s/%s", target->path, relative);
	if (removal.spared && !dry_run)
		merge->destination->differs = true;
	return !check.is_blocked;
}

/*
 * For a directory of the destination that is not kept: the archive has nothing there, a directory or a file.
 */
static bool survey_collision(const struct merge *merge, const char *directory, struct location from,
			     struct location to, struct strings *below, struct error *error)
{
	struct stat staged;

	if (from.at < 0 || fstatat(from.at, from.leaf, &staged, AT_SYMLINK_NOFOLLOW) != 0) {
		const struct listing_item item = { .name = to.leaf, .is_directory = true };
		bool would_go = merge->destination->clean && !directory_is_lost_and_found(to.at, to.leaf);

		return !would_go || clean_away(merge, to.at, directory, &item, true, error);
	}
	if (S_ISDIR(staged.st_mode)) {
		strings_add(below, to.leaf);
		return true;
	}

	AUTO_FREE char *relative = name_join(directory, to.leaf);

	return merge_evict(merge, to, relative, true, error);
}

/* A directory's owner can always make it writable, which the merge will do. */
static bool is_ours(int fd)
{
	struct stat status;
	int cause = errno;
	bool ours = fstat(fd, &status) == 0 && status.st_uid == geteuid();

	errno = cause;
	return ours;
}

/* The survey's visit to one directory of the destination. */
struct visit {
	struct merge *merge;
	const char *directory;
	struct kept_item *kept; /* The directory's own record, or NULL. */
	int from, to;           /* `from` is -1 if nothing is staged for it. */
	size_t kept_count;
	bool needs_updates;
	bool is_fresh; /* Its kept files have only just been looked at. */
};

static bool survey_kept(struct visit *visit, struct kept_item *kept, const struct listing_item *item,
			struct strings *below, struct error *error)
{
	const struct merge *merge = visit->merge;
	struct stat staged;

	visit->kept_count++;
	visit->needs_updates |= kept->needs_update;
	if (kept->kind == ENTRY_DIRECTORY) {
		kept->parent = visit->kept;
		kept->kept_below = 0;
		kept->has_work = false;
		if (!item->is_directory)
			return kept_fail_changed(merge->destination, merge->target, error);
		strings_add(below, item->name);
		return true;
	}

	/* Only a damaged archive has entries beneath a file, and a restore that keeps nothing will say so. */
	if (visit->from >= 0 && fstatat(visit->from, item->name, &staged, AT_SYMLINK_NOFOLLOW) == 0)
		return kept_fail_changed(merge->destination, merge->target, error);
	return visit->is_fresh ||
	       kept_check(merge->destination, kept, (struct location){ visit->to, item->name }, error);
}

static bool survey_item(struct visit *visit, const struct listing_item *item, struct strings *below,
			struct error *error)
{
	const struct merge *merge = visit->merge;
	struct kept_item *kept = find_kept(merge, visit->directory, item->name);

	if (kept)
		return survey_kept(visit, kept, item, below, error);
	if (item->is_directory)
		return survey_collision(merge, visit->directory, (struct location){ visit->from, item->name },
					(struct location){ visit->to, item->name }, below, error);
	if (strcmp(item->name, MARKER_NAME) != 0)
		return true;

	AUTO_FREE char *path = name_join(merge->target->path, visit->directory);

	return turn_check_in(merge->turn, visit->to, path, error);
}

/* A directory of our own that shuts us out is left with an empty listing. */
static bool list_if_writable(struct listing *listing, int fd)
{
	if (faccessat(fd, ".", W_OK, 0) != 0 && !(errno == EACCES && is_ours(fd)))
		return false;
	return listing_read(listing, fd) || (errno == EACCES && is_ours(fd));
}

/* Whether a kept directory is as the merge would leave it, but perhaps for the directories in it. */
static bool is_right_already(const struct visit *visit, const struct listing *listing)
{
	const struct kept_item *kept = visit->kept;
	const struct entry entry = { .mode = kept->mode, .mtime = kept->mtime };
	bool could_be_listed = visit->to >= 0 && (kept->mode & S_IRUSR) && (kept->mode & S_IXUSR);
	struct stat status;

	if (!could_be_listed || visit->from >= 0 || visit->needs_updates ||
	    visit->kept_count != listing->count)
		return false;
	if (fstat(visit->to, &status) != 0 || !kept_is_up_to_date(&status, &entry))
		return false;
	return !visit->merge->destination->sets_owners ||
	       (status.st_uid == kept->owner.user && status.st_gid == kept->owner.group);
}

/* Tells every kept directory above this one whether the merge has to descend into it. */
static void note_for_merge(const struct visit *visit, const struct listing *listing)
{
	bool has_work = visit->kept && !is_right_already(visit, listing);

	visit->merge->kept_met += visit->kept_count;
	for (struct kept_item *above = visit->kept; above; above = above->parent) {
		above->kept_below += visit->kept_count;
		if (has_work)
			above->has_work = true;
	}
}

static bool survey_directory(void *context, const char *directory, struct strings *below, struct error *error)
{
	struct merge *merge = context;
	struct listing listing = { 0 };
	struct visit visit = { .merge = merge, .directory = directory };

	visit.kept = strcmp(directory, ".") == 0 ? NULL : find_kept(merge, directory, ".");
	visit.from = directory_open(merge->from, directory);
	visit.to = visit.from >= 0 || errno == ENOENT ? directory_open(merge->to, directory) : -1;

	bool ok = visit.to >= 0 ? list_if_writable(&listing, visit.to) : errno == EACCES;

	if (!ok)
		error_set_errno(error, "cannot write to %s/%s", merge->target->path, directory);
	visit.is_fresh = merge->is_fresh && kept_are_undisturbed_in(&merge->destination->kept, visit.to);
	for (size_t i = 0; ok && i < listing.count; i++)
		ok = survey_item(&visit, &listing.items[i], below, error);
	note_for_merge(&visit, &listing);
	listing_free(&listing);
	io_close(visit.from);
	io_close(visit.to);
	return ok;
}

bool merge_survey(struct merge *merge, struct error *error)
{
	struct destination *destination = merge->destination;

	merge->is_fresh = kept_are_fresh(&destination->kept);
	if (!descend(destination->workers, destination->cancel, survey_directory, merge, error))
		return false;
	return merge->kept_met == merge->target->kept_count ||
	       kept_fail_changed(destination, merge->target, error);
}

/* The second walk. */
struct merging {
	struct merge *merge;
	struct deferred last; /* Directories whose mode must wait until nothing below them is left to do. */
};

/* A directory of the destination, and the staged one that goes into it. */
struct pair {
	struct merge *merge;
	const char *relative; /* Within the target. */
	char *name;           /* In the archive. */
	int from, to;         /* `from` is -1 if all that belongs there is kept. */
	struct listing staged, present;
	bool holds_stage_dir;
};

static bool fail_on(const struct pair *pair, const char *action, const char *leaf, struct error *error)
{
	bool at_top = is_top(pair->relative);

	return cancel_check(pair->merge->destination->cancel, error) &&
	       fail_errno(error, "cannot %s %s/%s%s%s", action, pair->merge->target->path,
			  at_top ? "" : pair->relative, at_top ? "" : "/", leaf);
}

void merge_spare_mounted(struct destination *destination, const char *path)
{
	destination->differs = true;
	warning(destination->warnings, "not restoring %s: a file is mounted there", path);
}

static bool handle_kept(const struct pair *pair, const struct kept_item *kept, const char *leaf,
			struct strings *below, struct error *error)
{
	pair->merge->kept_met++;
	if (kept->kind != ENTRY_DIRECTORY)
		return kept_update(pair->merge->destination, kept, (struct location){ pair->to, leaf },
				   error);
	if (kept->has_work)
		strings_add(below, leaf);
	else
		pair->merge->kept_met += kept->kept_below;
	return true;
}

/* A file with the name of a stage directory is a copy between mounts that was cut short. */
static void sweep(struct pair *pair, const struct listing_item *item)
{
	if (item->is_directory)
		stage_dir_sweep(pair->to, item->name);
	else
		unlinkat(pair->to, item->name, 0);
	pair->holds_stage_dir = true;
}

/* Deals with one of the names that the directory has already, unless a staged entry will take its place. */
static bool handle_present(struct pair *pair, const struct listing_item *item, struct strings *below,
			   struct error *error)
{
	struct merge *merge = pair->merge;

	if (strcmp(item->name, MARKER_NAME) == 0)
		return is_top(pair->relative) || turn_heal(merge->turn, pair->to) ||
		       fail_on(pair, "remove", MARKER_NAME, error);
	if (text_starts_with(item->name, STAGE_DIR_PREFIX)) {
		sweep(pair, item);
		return true;
	}

	const struct kept_item *kept = find_kept(merge, pair->relative, item->name);

	if (kept)
		return handle_kept(pair, kept, item->name, below, error);
	if (listing_has(&pair->staged, item->name) || directory_is_lost_and_found(pair->to, item->name))
		return true;
	if (merge->destination->clean)
		return clean_away(merge, pair->to, pair->relative, item, false, error);
	merge->destination->differs = true;
	return true;
}

/* A directory or a mounted file stands where a file belongs, or a mounted file where a directory does. */
static bool clear_obstacle(const struct pair *pair, const char *leaf, enum move_result obstacle,
			   struct error *error)
{
	const struct location from = { pair->from, leaf }, to = { pair->to, leaf };
	AUTO_FREE char *relative = name_join(pair->relative, leaf);
	AUTO_FREE char *path = name_join(pair->merge->target->path, relative);

	if (obstacle == MOVE_MOUNTED) {
		merge_spare_mounted(pair->merge->destination, path);
		return true;
	}
	if (!merge_evict(pair->merge, to, relative, false, error))
		return false;
	return move_file(from, to) == MOVE_DONE || fail_on(pair, "replace", leaf, error);
}

static bool move_in(const struct pair *pair, const struct listing_item *item, bool exchanges,
		    struct strings *below, struct error *error)
{
	const struct location from = { pair->from, item->name }, to = { pair->to, item->name };
	enum move_result result;

	/* A directory that is kept may be staged as well, for the sake of what is in it. */
	if (strcmp(item->name, MARKER_NAME) == 0 || find_kept(pair->merge, pair->relative, item->name))
		return true;
	if (item->is_directory)
		result = move_directory(from, to);
	else
		result = exchanges ? move_by_exchange(from, to) : move_file(from, to);
	if (result == MOVE_BLOCKED && item->is_directory) {
		strings_add(below, item->name);
		return true;
	}
	if (result == MOVE_BLOCKED || result == MOVE_MOUNTED)
		return clear_obstacle(pair, item->name, result, error);
	return result == MOVE_DONE || fail_on(pair, "replace", item->name, error);
}

/* Another user's directory, such as the root of a volume, can be filled but keeps its mode and time. */
static bool set_status(const struct merge *merge, int fd, const struct entry *entry, struct error *error)
{
	struct stat status;

	if (fstat(fd, &status) == 0 &&
	    write_directory_status(merge->target->stage_dir, fd, entry, status.st_mode & 0777))
		return true;
	if (errno != EPERM)
		return fail_errno(error, "cannot set the mode and time of %s/%s", merge->target->path,
				  entry->name);
	warning(merge->destination->warnings,
		"'%s' in %s belongs to another user, and keeps its own mode and time", entry->name,
		merge->target->path);
	return true;
}

static bool is_read_only(mode_t mode)
{
	return (mode & S_IRWXU) != S_IRWXU;
}

/* A directory that the archive only implies keeps the mode and the owner that it had. */
static bool finish_pair(struct merging *merging, const struct pair *pair, const struct stat *before,
			struct error *error)
{
	struct stage_dir *stage_dir = merging->merge->target->stage_dir;
	const struct entry *saved = write_find_directory(stage_dir, pair->name);
	struct entry entry = { .mode = before->st_mode & 0777,
			       .mtime.tv_nsec = UTIME_OMIT,
			       .owner = { before->st_uid, before->st_gid } };

	if (saved)
		entry = *saved;
	entry.name = pair->relative;
	if (!(entry.mode & S_IXUSR) || is_top(pair->relative))
		return stage_dir_defer(stage_dir, &merging->last, &entry, error);

	int latch = is_read_only(entry.mode) || pair->holds_stage_dir ? latch_take(pair->to) : -1;
	bool ok = set_status(merging->merge, pair->to, &entry, error);

	latch_release(latch);
	return ok;
}

/* A directory that looks writable may be one that another restore has opened up for a moment. */
static void open_up(const struct pair *pair, struct stat *before)
{
	const struct entry *saved = write_find_directory(pair->merge->target->stage_dir, pair->name);
	int latch = is_top(pair->relative) || !saved || is_read_only(saved->mode) ? latch_take(pair->to) : -1;

	if (pair->from >= 0)
		directory_grant(pair->from, before);
	directory_grant(pair->to, before);
	latch_release(latch);
}

static bool merge_pair(struct merging *merging, struct pair *pair, struct strings *below, struct error *error)
{
	const struct merge *merge = merging->merge;
	struct stat before;

	open_up(pair, &before);
	if ((pair->from >= 0 && !listing_read(&pair->staged, pair->from)) ||
	    !listing_read(&pair->present, pair->to))
		return fail_on(pair, "read", "", error);
	if (!write_check_count(merge->target->stage_dir, pair->name, pair->staged.count, error))
		return false;
	listing_sort(&pair->staged);
	for (size_t i = 0; i < pair->present.count; i++)
		if (!handle_present(pair, &pair->present.items[i], below, error))
			return false;

	bool exchanges = pair->staged.count > 0 && move_prefers_exchange(pair->to);

	for (size_t i = 0; i < pair->staged.count; i++)
		if (!cancel_check(merge->destination->cancel, error) ||
		    !move_in(pair, &pair->staged.items[i], exchanges, below, error))
			return false;
	return finish_pair(merging, pair, &before, error);
}

static bool merge_directory(void *context, const char *directory, struct strings *below, struct error *error)
{
	struct merging *merging = context;
	struct pair pair = { .merge = merging->merge, .relative = directory, .to = -1 };

	pair.name = name_join(merging->merge->target->name, directory);
	pair.from = directory_open(merging->merge->from, directory);
	if (pair.from >= 0 || errno == ENOENT)
		pair.to = directory_open(merging->merge->to, directory);

	bool ok = pair.to >= 0 ? merge_pair(merging, &pair, below, error) : fail_on(&pair, "open", "", error);

	listing_free(&pair.staged);
	listing_free(&pair.present);
	io_close(pair.from);
	io_close(pair.to);
	free(pair.name);
	return ok;
}

/* The top can have its mode and time only once the marker is out of it. */
static bool finish_top(const struct merge *merge, const struct entry *entry, struct error *error)
{
	int latch = latch_take(merge->to);
	bool ok = turn_end_tree(merge->turn, merge->target, merge->to) ||
		  fail_errno(error, "cannot remove %s/" MARKER_NAME, merge->target->path);

	if (ok && !set_status(merge, merge->to, entry, error)) {
		turn_resume_tree(merge->turn, merge->target, merge->to);
		ok = false;
	}
	latch_release(latch);
	return ok;
}

/* Parents were visited first, so backwards is deepest first. */
static bool finish_last(const struct merging *merging, struct error *error)
{
	const struct merge *merge = merging->merge;

	for (size_t i = merging->last.count - 1; i > 0; i--) {
		const struct entry *entry = &merging->last.items[i].entry;
		int fd = directory_open(merge->to, entry->name);
		bool ok =
			fd >= 0 ? set_status(merge, fd, entry, error)
				: fail_errno(error, "cannot finish %s/%s", merge->target->path, entry->name);

		io_close(fd);
		if (!ok)
			return false;
	}
	return finish_top(merge, &merging->last.items[0].entry, error);
}

bool merge_run(struct merge *merge, struct error *error)
{
	struct destination *destination = merge->destination;
	struct merging merging = { .merge = merge };
	struct stat before;

	directory_grant(merge->from, &before);

	bool ok = descend(destination->workers, destination->cancel, merge_directory, &merging, error);

	if (ok && merge->kept_met != merge->target->kept_count)
		ok = kept_fail_changed(destination, merge->target, error);
	ok = ok && finish_last(&merging, error);
	stage_dir_clear(&merging.last);
	return ok;
}
