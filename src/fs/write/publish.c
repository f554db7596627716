#include "cachepipe/fs/write/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/finish.h"
#include "cachepipe/fs/write/marker.h"
#include "fs/write/merge.h"

/* Steps begin in this order and complete in the reverse, so that any markers stand through all the others. */
enum action {
	ACTION_MERGE,   /* A directory is there, and the target is one. */
	ACTION_CREATE,  /* Nothing is there: one rename, which can be taken back. */
	ACTION_REPLACE, /* Something is there, and goes. */
	ACTION_NONE,    /* The archive had nothing for the target. */
};

struct step {
	const struct destination *destination;
	const struct target *target;
	enum action action;
	bool is_directory;
	size_t nearest; /* The length of the part of the target's path that is a directory already. */
	bool begun;     /* It has been created, or has a marker of ours. */
	struct stat before;
};

static bool fail_on(const struct step *step, struct error *error)
{
	return fail_errno(error, "cannot restore %s", step->target->path);
}

static bool with_merge(const struct step *step, bool (*use)(const struct merge *, struct error *),
		       struct error *error)
{
	struct spot staged = destination_staged(step->target);
	struct merge merge = { .destination = step->destination, .target = step->target };

	merge.from = staged.at < 0 ? -1 : directory_open(staged.at, staged.leaf);
	merge.to = merge.from < 0 ? -1 : directory_open(AT_FDCWD, step->target->path);
	io_close(staged.at);

	bool ok = merge.to >= 0 ? use(&merge, error) : fail_on(step, error);

	io_close(merge.from);
	io_close(merge.to);
	return ok;
}

static bool evict(const struct step *step, bool dry_run, struct error *error)
{
	const struct merge merge = { .destination = step->destination, .target = step->target };
	struct spot spot;

	if (step->target->is_path)
		return fail(error, ERROR_FAILED,
			    "the archive has a file or link where the directory %s stands (move it away)",
			    step->target->path);
	spot.at = directory_open_parent(AT_FDCWD, step->target->path, &spot.leaf);

	bool ok = spot.at >= 0 && faccessat(spot.at, ".", W_OK, 0) == 0
			  ? merge_evict(&merge, spot, ".", dry_run, error)
			  : fail_on(step, error);

	io_close(spot.at);
	return ok;
}

/* The first part of the target's path that is no directory. True if that is also the last. */
static bool next_part(const struct step *step, char part[NAME_COMPONENT_LIMIT + 1])
{
	const char *rest = step->target->path + step->nearest;

	rest += rest[0] == '/';

	size_t length = strcspn(rest, "/");

	*(char *)mempcpy(part, rest, length < NAME_COMPONENT_LIMIT ? length : NAME_COMPONENT_LIMIT) = '\0';
	return rest[length] == '\0';
}

static bool choose_below(struct step *step, int nearest, struct error *error)
{
	char part[NAME_COMPONENT_LIMIT + 1];
	bool is_last = next_part(step, part);
	struct stat status;

	step->action = ACTION_CREATE;
	if (fstatat(nearest, part, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT || fail_on(step, error);
	if (S_ISDIR(status.st_mode))
		return true; /* Another restore has just made it. */
	step->action = ACTION_REPLACE;
	errno = ENOTDIR;
	return ((is_last || S_ISLNK(status.st_mode)) && faccessat(nearest, ".", W_OK, 0) == 0) ||
	       fail_on(step, error);
}

/* A clean restore empties a directory that the archive lacks, by merging an empty one into it. */
static bool plan_for_nothing(struct step *step, struct error *error)
{
	const struct target *target = step->target;

	if (pattern_rules_cover(step->destination->excludes, target->name, 0, true)) {
		warning(step->destination->warnings, "skipping %s: it is excluded", target->path);
		return true;
	}

	int present = step->destination->clean ? directory_open(AT_FDCWD, target->path) : -1;

	if (!step->destination->clean)
		warning(step->destination->warnings, "the archive has nothing for %s", target->path);
	if (present < 0)
		return !step->destination->clean || errno == ENOENT || errno == ENOTDIR ||
		       fail_on(step, error);

	int empty = directory_make(target->stage_dir->tree, target->name);

	io_close(present);
	io_close(empty);
	if (empty < 0)
		return errno == ENOTDIR || fail_on(step, error);
	step->action = ACTION_MERGE;
	step->is_directory = true;
	return with_merge(step, merge_survey, error);
}

static bool plan(struct step *step, struct error *error)
{
	const struct target *target = step->target;
	struct spot staged = destination_staged(target);
	struct stat status;
	bool found = staged.at >= 0 && fstatat(staged.at, staged.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0;

	io_close(staged.at);
	step->action = ACTION_NONE;
	if (!found)
		return errno == ENOENT || errno == ENOTDIR ? plan_for_nothing(step, error)
							   : fail_on(step, error);

	/* The caller's own symlink stays, and the archive's must not take the place of what that leads to. */
	if (S_ISLNK(status.st_mode) && target->through_symlink)
		return true;
	step->is_directory = S_ISDIR(status.st_mode);

	int nearest = destination_nearest(target->path, &step->nearest);
	bool ok = nearest >= 0 || fail_on(step, error);

	if (ok && target->path[step->nearest] != '\0') {
		ok = choose_below(step, nearest, error);
	} else if (ok) {
		step->action = step->is_directory ? ACTION_MERGE : ACTION_REPLACE;
		ok = step->is_directory ? with_merge(step, merge_survey, error) : evict(step, true, error);
	}
	io_close(nearest);
	return ok;
}

/* Between the stage directory and the target's place, in either direction. */
static enum move_result move_target(const struct step *step, bool back)
{
	char *parent = strdup(step->target->path);
	struct spot staged = destination_staged(step->target), place = { -1, name_leaf(step->target->path) };
	enum move_result result = MOVE_FAILED;

	if (parent && staged.at >= 0) {
		path_to_parent(parent);
		place.at = directory_make(AT_FDCWD, parent);
	}
	if (place.at >= 0)
		result = (step->is_directory ? move_directory : move_file)(back ? place : staged,
									   back ? staged : place);
	io_close(place.at);
	io_close(staged.at);
	free(parent);
	return result;
}

/* The part of a step that can be undone. */
static bool begin(struct step *step, struct error *error)
{
	if (step->action == ACTION_CREATE) {
		enum move_result result = move_target(step, false);

		step->begun = result == MOVE_DONE;
		if (result != MOVE_BLOCKED)
			return step->begun || fail_on(step, error);
		if (!plan(step, error))
			return false;
	}
	if (step->action != ACTION_MERGE)
		return true;

	int fd = directory_open(AT_FDCWD, step->target->path);
	bool ok = fd >= 0 && fstat(fd, &step->before) == 0 && marker_place(fd, &step->begun);

	io_close(fd);
	return ok || fail_on(step, error);
}

static bool undo_create(const struct step *step)
{
	if (step->begun && move_target(step, true) != MOVE_DONE)
		return false;

	char *parent = strdup(step->target->path);

	if (parent)
		for (path_to_parent(parent); strlen(parent) > step->nearest; path_to_parent(parent))
			rmdir(parent);
	free(parent);
	return true;
}

static bool undo(const struct step *step)
{
	if (step->action == ACTION_CREATE)
		return undo_create(step);

	const struct entry before = { .mode = step->before.st_mode & 07777, .mtime = step->before.st_mtim };
	int fd = step->begun ? directory_open(AT_FDCWD, step->target->path) : -1;
	struct stat now;

	if (fd >= 0) {
		directory_grant(fd, &now);
		marker_clear(fd);
		finish_directory(fd, &before, (now.st_mode & 07777) | S_IRWXU);
	}
	io_close(fd);
	return true;
}

/* A symlink above the target that nobody named is replaced by a directory. */
static bool unlink_obstacle(const struct step *step)
{
	char part[NAME_COMPONENT_LIMIT + 1];
	struct step now = *step;
	int nearest = destination_nearest(step->target->path, &now.nearest);
	bool ok =
		nearest >= 0 && (next_part(&now, part) || unlinkat(nearest, part, 0) == 0 || errno == ENOENT);

	io_close(nearest);
	return ok;
}

static bool replace(const struct step *step, struct error *error)
{
	enum move_result result = unlink_obstacle(step) ? move_target(step, false) : MOVE_FAILED;

	if (result == MOVE_BLOCKED && step->is_directory)
		return with_merge(step, merge_run, error);
	if (result == MOVE_BLOCKED) {
		if (!evict(step, false, error))
			return false;
		result = move_target(step, false);
	}
	return result == MOVE_DONE || fail_on(step, error);
}

/* `changed` is set as soon as there may be no way back. Renaming one file over another leaves no doubt. */
static bool complete(const struct step *step, bool *changed, struct error *error)
{
	if (step->action == ACTION_NONE || step->action == ACTION_CREATE)
		return true;
	if (step->is_directory || step->target->path[step->nearest] == '\0')
		*changed = true;
	if (step->action == ACTION_MERGE ? !with_merge(step, merge_run, error) : !replace(step, error))
		return false;
	*changed = true;
	return true;
}

static int compare_steps(const void *a, const void *b)
{
	const struct step *left = a, *right = b;

	if (left->action != right->action)
		return left->action < right->action ? -1 : 1;
	return (left->target > right->target) - (left->target < right->target);
}

static bool run_steps(struct step *steps, size_t count, struct error *error)
{
	size_t begun = 0;
	bool ok = true, changed = false;

	for (size_t i = 0; i < count; i++)
		if (!cancel_check(steps[i].destination->cancel, error) || !plan(&steps[i], error))
			return false;
	qsort(steps, count, sizeof(*steps), compare_steps);
	while (ok && begun < count)
		ok = cancel_check(steps[begun].destination->cancel, error) && begin(&steps[begun++], error);
	for (size_t i = count; ok && i-- > 0;)
		ok = complete(&steps[i], &changed, error);
	while (!ok && !changed && begun > 0)
		changed = !undo(&steps[--begun]);
	if (!ok && changed)
		error_set(error, ERROR_PARTIAL,
			  "%s; the destination is partly updated (restore it again, or delete it)",
			  error->message);
	return ok;
}

bool publish(const struct destination *destination, struct error *error)
{
	size_t count = destination->targets.count;
	struct step *steps = calloc(count + 1, sizeof(*steps));

	if (!steps)
		return fail_memory(error);
	for (size_t i = 0; i < count; i++)
		steps[i] =
			(struct step){ .destination = destination, .target = &destination->targets.items[i] };

	bool ok = run_steps(steps, count, error);

	free(steps);
	return ok;
}
