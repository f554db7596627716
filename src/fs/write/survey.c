#include "fs/write/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "fs/write/descend.h"
#include "fs/write/kept.h"
#include "fs/write/remove.h"

/* What `remove_tree` is given to judge by. */
struct judge {
	const struct merge *merge;
	bool dry_run;
	bool is_blocked; /* Another restore is at work in what was to go, or there is no telling. */
	struct error *error;
};

/* `directory` is an absolute path, and is freed. */
static void look_for_turn(struct judge *judge, char *directory)
{
	int fd = directory ? directory_open(AT_FDCWD, directory) : -1;

	if (!directory)
		judge->is_blocked = !fail_memory(judge->error);
	else if (fd >= 0 && !turn_check_in(judge->merge->turn, fd, directory, judge->error))
		judge->is_blocked = true;
	io_close(fd);
	free(directory);
}

static bool is_precious(void *context, const char *path, bool is_directory)
{
	struct judge *judge = context;
	const char *leaf = name_leaf(path);

	if (judge->dry_run && strcmp(leaf, MARKER_NAME) == 0)
		look_for_turn(judge, strndup(path, (size_t)(leaf - path) - 1));
	return (is_directory ? strcmp(leaf, ".git") == 0 : directory_has_mounted(AT_FDCWD, path)) ||
	       path_is_among(judge->merge->destination->own, path, ".");
}

bool merge_evict(const struct merge *merge, struct spot spot, const char *relative, bool dry_run,
		 struct error *error)
{
	const struct destination *destination = merge->destination;
	struct judge judge = { .merge = merge, .dry_run = dry_run, .error = error };
	struct removal removal = {
		.spare = is_precious, .context = &judge, .cancel = destination->cancel, .dry_run = dry_run
	};
	char *path = name_join(merge->target->path, relative);
	bool ok = path || fail_memory(error);

	/* The real removal can open what the owner has shut; a dry run cannot. */
	if (ok && !remove_tree(spot.at, spot.leaf, path, true, &removal) && !(dry_run && errno == EACCES))
		ok = cancel_check(destination->cancel, error) && fail_errno(error, "cannot remove %s", path);
	ok = ok && !judge.is_blocked;
	if (ok && removal.spared)
		ok = fail(error, ERROR_FAILED,
			  "the archive has a file or link where the directory %s stands, which is or holds a "
			  ".git, a mount point or the store (move it away)",
			  path);
	if (ok && !dry_run)
		warning(destination->warnings,
			"removed the directory %s: the archive has a file or link there", path);
	free(path);
	return ok;
}

static bool is_spared_by_clean(void *context, const char *name, bool is_directory)
{
	struct judge *judge = context;
	const struct destination *destination = judge->merge->destination;
	const struct target *target = judge->merge->target;
	const char *relative = name_within(name, target->name), *leaf = name_leaf(relative);

	if (judge->dry_run && strcmp(leaf, MARKER_NAME) == 0)
		look_for_turn(judge, text_printf("%s/%.*s", target->path, (int)(leaf - relative), relative));
	return text_starts_with(leaf, STAGE_DIR_PREFIX) ||
	       path_is_among(destination->own, target->path, relative) ||
	       pattern_rules_judge(destination->excludes, name, is_directory) == PATTERN_IGNORED;
}

bool merge_clean(const struct merge *merge, int at, const char *directory, const struct listing_item *item,
		 bool dry_run, struct error *error)
{
	const struct target *target = merge->target;
	struct cancel *cancel = merge->destination->cancel;
	struct judge judge = { .merge = merge, .dry_run = dry_run, .error = error };
	struct removal removal = {
		.spare = is_spared_by_clean, .context = &judge, .cancel = cancel, .dry_run = dry_run
	};
	char *relative = name_join(directory, item->name),
	     *name = relative ? name_join(target->name, relative) : NULL;
	bool ok = name || fail_memory(error);

	if (ok && !remove_tree(at, item->name, name, item->is_directory, &removal) &&
	    !(dry_run && errno == EACCES))
		ok = cancel_check(cancel, error) &&
		     fail_errno(error, "cannot clean away %s/%s", target->path, relative);
	if (removal.spared && !dry_run)
		merge->destination->differs = true;
	free(name);
	free(relative);
	return ok && !judge.is_blocked;
}

static bool survey_collision(const struct merge *merge, const char *directory, struct spot from,
			     struct spot to, struct strings *below, struct error *error)
{
	struct stat staged;

	if (from.at < 0 || fstatat(from.at, from.leaf, &staged, AT_SYMLINK_NOFOLLOW) != 0)
		return !merge->destination->clean || directory_is_lost_and_found(to.at, to.leaf) ||
		       merge_clean(merge, to.at, directory,
				   &(struct listing_item){ .name = to.leaf, .is_directory = true }, true,
				   error);
	if (S_ISDIR(staged.st_mode))
		return strings_add(below, to.leaf) || fail_memory(error);

	char *relative = name_join(directory, to.leaf);
	bool ok = relative ? merge_evict(merge, to, relative, true, error) : fail_memory(error);

	free(relative);
	return ok;
}

/* Its owner can always open a directory up, which the merge will do. */
static bool is_ours(int fd)
{
	struct stat status;
	int cause = errno;
	bool ours = fstat(fd, &status) == 0 && status.st_uid == geteuid();

	errno = cause;
	return ours;
}

/* One directory of the destination. */
struct visit {
	struct merge *merge;
	const char *directory;
	struct kept_item *kept; /* Its own record, or NULL. */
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
		return strings_add(below, item->name) || fail_memory(error);
	}

	/* Only a damaged archive has entries beneath a file, and a restore that keeps nothing will say so. */
	if (visit->from >= 0 && fstatat(visit->from, item->name, &staged, AT_SYMLINK_NOFOLLOW) == 0)
		return kept_fail_changed(merge->destination, merge->target, error);
	return visit->is_fresh ||
	       kept_check(merge->destination, kept, (struct spot){ visit->to, item->name }, error);
}

static bool survey_item(struct visit *visit, const struct listing_item *item, struct strings *below,
			struct error *error)
{
	const struct merge *merge = visit->merge;
	struct kept_item *kept = merge_find_kept(merge, visit->directory, item->name);

	if (kept)
		return survey_kept(visit, kept, item, below, error);
	if (item->is_directory)
		return survey_collision(merge, visit->directory, (struct spot){ visit->from, item->name },
					(struct spot){ visit->to, item->name }, below, error);
	if (strcmp(item->name, MARKER_NAME) != 0)
		return true;

	char *path = name_join(merge->target->path, visit->directory);
	bool ok = path ? turn_check_in(merge->turn, visit->to, path, error) : fail_memory(error);

	free(path);
	return ok;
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

	visit.kept = strcmp(directory, ".") == 0 ? NULL : merge_find_kept(merge, directory, ".");
	visit.from = directory_open(merge->from, directory);
	visit.to = visit.from >= 0 || errno == ENOENT ? directory_open(merge->to, directory) : -1;

	bool ok = visit.to >= 0 ? list_if_writable(&listing, visit.to) : errno == EACCES;

	if (!ok)
		error_set_errno(error, "cannot write to %s/%s", merge->target->path, directory);
	visit.is_fresh = kept_are_fresh_in(&merge->destination->kept, visit.to);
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

	if (!descend(destination->workers, destination->cancel, survey_directory, merge, error))
		return false;
	return merge->kept_met == merge->target->kept_count ||
	       kept_fail_changed(destination, merge->target, error);
}
