/*
 * Publishing takes one *step* for each target. The first half of this file is what a single step does, and
 * the second the order in which all steps go through it, in turn with other restores:
 *
 *	plan ─▶ place the markers ─▶ check ─▶ create ─▶ replace, keep, merge ─▶ remove the markers
 *	  ▲                            │         │
 *	  └── another restore's turn ──┘         │
 *	  └── another restore made it first ─────┘
 */
#include "cachepipe/fs/write/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/destination.h"
#include "cachepipe/fs/write/write.h"
#include "fs/share/turn.h"
#include "fs/write/keep_record.h"
#include "fs/write/merge.h"

enum step_action {
	STEP_NONE,    /* The archive had nothing for the target, or the step is done. */
	STEP_CREATE,  /* Nothing is there: one rename, which can be taken back. */
	STEP_REPLACE, /* Something is there, and goes. */
	STEP_KEEP,    /* A file is there that has the right bytes. */
	STEP_MERGE,   /* A directory is there, and the target is one. */
};

struct step {
	struct destination *destination;
	const struct target *target;
	struct turn *turn;

	enum step_action action;
	bool is_directory;
	bool is_obstructed; /* A symlink stands where one of its parents belongs. */
	size_t nearest; /* The length of the part of the target's path that was a directory when planned. */
	bool is_created;
	bool is_done;
	bool is_overtaken; /* A directory has appeared in its place since, so it must be planned again. */
};

static bool fail_on(const struct step *step, struct error *error)
{
	return fail_errno(error, "cannot restore %s", step->target->path);
}

static bool with_merge(const struct step *step, bool (*use)(struct merge *, struct error *),
		       struct error *error)
{
	struct location staged = destination_staged(step->target);
	struct merge merge = { .destination = step->destination, .target = step->target, .turn = step->turn };

	merge.from = staged.at < 0 ? -1 : directory_open(staged.at, staged.leaf);
	merge.to = merge.from < 0 ? -1 : directory_open(AT_FDCWD, step->target->path);
	io_close(staged.at);

	bool ok = merge.to >= 0 ? use(&merge, error) : fail_on(step, error);

	io_close(merge.from);
	io_close(merge.to);
	return ok;
}

typedef bool kept_action(struct destination *, const struct kept_item *, struct location, struct error *);

static bool with_kept(const struct step *step, kept_action *use, struct error *error)
{
	struct location location;

	location.at = directory_open_parent(AT_FDCWD, step->target->path, &location.leaf);

	bool ok = use(step->destination, kept_find(&step->destination->kept, step->target->name), location,
		      error);

	io_close(location.at);
	return ok;
}

static bool evict(const struct step *step, bool dry_run, struct error *error)
{
	const struct merge merge = { .destination = step->destination,
				     .target = step->target,
				     .turn = step->turn };
	struct location location;

	if (step->target->is_path)
		return fail(error, ERROR_FAILED,
			    "the archive has a file or link where the directory %s stands (move it away)",
			    step->target->path);
	location.at = directory_open_parent(AT_FDCWD, step->target->path, &location.leaf);

	bool ok = location.at >= 0 && faccessat(location.at, ".", W_OK, 0) == 0
			  ? merge_evict(&merge, location, ".", dry_run, error)
			  : fail_on(step, error);

	io_close(location.at);
	return ok;
}

/* Copies the component that follows the first `length` bytes of `path`. True if it is the last one. */
static bool next_part(const char *path, size_t length, char part[NAME_COMPONENT_LIMIT + 1])
{
	const char *rest = path + length + (path[length] == '/');
	size_t size = strcspn(rest, "/");

	*(char *)mempcpy(part, rest, size < NAME_COMPONENT_LIMIT ? size : NAME_COMPONENT_LIMIT) = '\0';
	return rest[size] == '\0';
}

/* Plans for a target whose path is no directory yet. `nearest` is the deepest directory on the way to it. */
static bool plan_below(struct step *step, int nearest, struct error *error)
{
	char part[NAME_COMPONENT_LIMIT + 1];
	bool is_last = next_part(step->target->path, step->nearest, part);
	struct stat status;

	step->action = STEP_CREATE;
	if (fstatat(nearest, part, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT || fail_on(step, error);
	if (S_ISDIR(status.st_mode))
		return true; /* Another restore has just made it. */
	step->action = STEP_REPLACE;
	step->is_obstructed = !is_last;
	errno = ENOTDIR;
	return ((is_last || S_ISLNK(status.st_mode)) && faccessat(nearest, ".", W_OK, 0) == 0) ||
	       fail_on(step, error);
}

/* A clean restore empties a directory that the archive lacks, by merging an empty one into it. */
static bool plan_for_nothing(struct step *step, struct error *error)
{
	struct destination *destination = step->destination;
	const struct target *target = step->target;
	bool is_excluded = pattern_rules_cover(destination->excludes, target->name, 0, true);
	struct stat status;

	if (is_excluded)
		warning(destination->warnings, "skipping %s: it is excluded", target->path);
	else if (!destination->clean)
		warning(destination->warnings, "the archive has nothing for %s", target->path);
	if (lstat(target->path, &status) != 0)
		return errno == ENOENT || errno == ENOTDIR || !destination->clean || fail_on(step, error);
	if (is_excluded || !destination->clean || !S_ISDIR(status.st_mode)) {
		destination->differs = true;
		return true;
	}

	int present = directory_open(AT_FDCWD, target->path);
	int empty = present < 0 ? -1 : directory_make(target->stage_dir->tree, target->name);

	io_close(present);
	io_close(empty);
	if (empty < 0)
		return errno == ENOTDIR || fail_on(step, error);
	step->action = STEP_MERGE;
	step->is_directory = true;
	return true;
}

static bool plan_for_staged(struct step *step, struct error *error)
{
	const struct target *target = step->target;
	struct location staged = destination_staged(target);
	struct stat status;
	bool found = staged.at >= 0 && fstatat(staged.at, staged.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0;

	io_close(staged.at);
	if (!found)
		return stage_dir_fail(target->stage_dir, target->name, error);

	/* The caller's own symlink stays, and the archive's must not take the place of what that leads to. */
	if (S_ISLNK(status.st_mode) && target->through_symlink) {
		step->destination->differs = true;
		return true;
	}
	step->is_directory = S_ISDIR(status.st_mode);

	int nearest = destination_nearest(target->path, &step->nearest);
	bool ok = nearest >= 0 || fail_on(step, error);

	if (ok && target->path[step->nearest] != '\0')
		ok = plan_below(step, nearest, error);
	else if (ok)
		step->action = step->is_directory ? STEP_MERGE : STEP_REPLACE;
	io_close(nearest);
	return ok;
}

/* Chooses the action by what is there now. Changes nothing. */
static bool step_plan(struct step *step, struct error *error)
{
	const struct target *target = step->target;

	step->action = STEP_NONE;
	step->is_overtaken = step->is_obstructed = false;
	if (step->is_done)
		return true;
	if (!target->is_staged && kept_find(&step->destination->kept, target->name)) {
		step->action = STEP_KEEP;
		return true;
	}

	bool ok = target->is_staged ? plan_for_staged(step, error) : plan_for_nothing(step, error);

	step->is_done = step->action == STEP_NONE;
	if (ok && step->action != STEP_MERGE && target->kept_count > 0)
		return kept_fail_changed(step->destination, target, error);
	return ok;
}

/* Under the turn: looks for whatever would make the action fail. Changes nothing. */
static bool step_check(const struct step *step, struct error *error)
{
	if (step->action == STEP_NONE)
		return true;
	if (step->action == STEP_KEEP)
		return with_kept(step, kept_check, error);
	if (step->action == STEP_MERGE && !with_merge(step, merge_survey, error))
		return false;
	if (step->is_directory)
		return write_recount(step->destination, step->target, error);
	return step->target->path[step->nearest] != '\0' || evict(step, true, error);
}

/* Moves the target between its stage directory and its place, in either direction. */
static enum move_result move_target(const struct step *step, bool back)
{
	struct location staged = destination_staged(step->target);
	struct location place = { staged.at < 0 ? -1 : directory_make_parent(step->target->path),
				  name_leaf(step->target->path) };
	enum move_result result = MOVE_FAILED;

	if (place.at >= 0)
		result = (step->is_directory ? move_directory : move_file)(back ? place : staged,
									   back ? staged : place);
	io_close(place.at);
	io_close(staged.at);
	return result;
}

/* A symlink above the target that nobody named is replaced by a directory. */
static bool unlink_obstacle(const struct step *step)
{
	char part[NAME_COMPONENT_LIMIT + 1];
	size_t length;
	int nearest = destination_nearest(step->target->path, &length);
	bool ok = nearest >= 0 && (next_part(step->target->path, length, part) ||
				   unlinkat(nearest, part, 0) == 0 || errno == ENOENT || errno == EISDIR);

	io_close(nearest);
	return ok;
}

/* Renaming one file over another either happens or does not. Anything else here takes several calls. */
static bool move_in(struct step *step, bool *changed, struct error *error)
{
	bool replaces = step->action == STEP_REPLACE;

	*changed |= replaces && (step->is_directory || step->is_obstructed);
	if (step->is_obstructed && !unlink_obstacle(step))
		return fail_on(step, error);

	enum move_result result = move_target(step, false);

	if (result == MOVE_BLOCKED && replaces && !step->is_directory) {
		*changed = true;
		if (!evict(step, false, error))
			return false;
		result = move_target(step, false);
	}
	if (result == MOVE_MOUNTED)
		merge_spare_mounted(step->destination, step->target->path);
	step->is_overtaken = result == MOVE_BLOCKED;
	step->is_created = result == MOVE_DONE && !replaces;
	*changed |= result == MOVE_DONE && replaces;
	return result != MOVE_FAILED || fail_on(step, error);
}

/* Does the action, unless the step turns out to be overtaken. Sets `changed` once there is no way back. */
static bool step_run(struct step *step, bool *changed, struct error *error)
{
	bool ok;

	if (step->action == STEP_MERGE) {
		*changed = true;
		ok = with_merge(step, merge_run, error);
	} else if (step->action == STEP_KEEP) {
		ok = with_kept(step, kept_update, error);
		*changed |= ok && kept_find(&step->destination->kept, step->target->name)->needs_update;
	} else {
		ok = move_in(step, changed, error);
	}
	step->is_done = ok && !step->is_overtaken;
	return ok;
}

/* Takes back a STEP_CREATE. */
static bool step_undo(struct step *step)
{
	return !step->is_created || move_target(step, true) == MOVE_DONE;
}

/* Once the markers are gone too, removes the directories that were made above a STEP_CREATE. */
static void step_remove_parents(const struct step *step)
{
	if (!step->is_created && step->action != STEP_CREATE)
		return;

	AUTO_FREE char *parent = text_copy(step->target->path);

	for (path_to_parent(parent); strlen(parent) > step->nearest; path_to_parent(parent))
		rmdir(parent);
}

struct publishing {
	struct destination *destination;
	struct turn turn;
	struct step *steps;
	size_t count;
	bool changed; /* Something has been done that cannot be undone. */
};

static bool is_for_file(const struct step *step)
{
	return step->action != STEP_NONE && !step->is_directory;
}

static bool plan(struct publishing *publishing, struct error *error)
{
	for (size_t i = 0; i < publishing->count; i++) {
		struct step *step = &publishing->steps[i];

		if (!cancel_check(publishing->destination->cancel, error) || !step_plan(step, error))
			return false;
		if (is_for_file(step) && !turn_add_file(&publishing->turn, step->target, error))
			return false;
	}
	return true;
}

/* A single file appears by one rename, and needs a marker only to deal with one that is there. */
static bool needs_file_marker(const struct publishing *publishing, const struct step *step)
{
	return is_for_file(step) && !step->is_obstructed &&
	       (publishing->count > 1 || turn_is_marked_beside(step->target));
}

static bool lacks_parent(const struct step *step)
{
	const char *path = step->target->path;

	return step->action == STEP_CREATE && (size_t)(name_leaf(path) - path) > step->nearest + 1;
}

/* Marks the files whose directories exist, or else those whose directories must be made for it. */
static bool mark_files(struct publishing *publishing, bool makes_parents, bool *has_marked,
		       struct error *error)
{
	for (size_t i = 0; i < publishing->count; i++) {
		const struct step *step = &publishing->steps[i];

		if (!needs_file_marker(publishing, step) || lacks_parent(step) != makes_parents)
			continue;
		if (!turn_mark_files(&publishing->turn, step->target, error))
			return false;
		*has_marked = true;
	}
	return true;
}

static bool take_turn(struct publishing *publishing, struct error *error)
{
	struct turn *turn = &publishing->turn;
	const struct step *steps = publishing->steps;
	bool has_marked = false;

	for (size_t i = 0; i < publishing->count; i++)
		if (steps[i].action == STEP_MERGE && !turn_mark_tree(turn, steps[i].target, error))
			return false;
	if (!mark_files(publishing, false, &has_marked, error) || !turn_check_above(turn, error))
		return false;
	for (size_t i = 0; i < publishing->count; i++)
		if (!cancel_check(publishing->destination->cancel, error) || !step_check(&steps[i], error))
			return false;

	/* Only now, so that a restore that is refused leaves no trace in the mtime of a directory. */
	has_marked = false;
	if (!mark_files(publishing, true, &has_marked, error))
		return false;
	return !has_marked || turn_check_above(turn, error);
}

/*
 * What can be undone comes first. Directories come before files, since another restore may overtake them.
 * Merges come last, so that their markers stand through all the rest.
 */
static const struct phase {
	enum step_action action;
	bool is_directory;
} phases[] = {
	{ STEP_CREATE, true },   { STEP_CREATE, false }, { STEP_REPLACE, true },
	{ STEP_REPLACE, false }, { STEP_KEEP, false },   { STEP_MERGE, true },
};

/* Stops early, and sets `is_overtaken`, if a step must be planned again. */
static bool run_steps(struct publishing *publishing, bool *is_overtaken, struct error *error)
{
	for (const struct phase *phase = phases; phase < phases + COUNT_OF(phases); phase++) {
		for (size_t i = 0; i < publishing->count; i++) {
			struct step *step = &publishing->steps[i];

			if (step->action != phase->action || step->is_directory != phase->is_directory)
				continue;
			if (!publishing->changed && !cancel_check(publishing->destination->cancel, error))
				return false;
			if (!step_run(step, &publishing->changed, error))
				return false;
			*is_overtaken = step->is_overtaken;
			if (*is_overtaken)
				return true;
		}
	}
	publishing->changed = true;
	return turn_end_files(&publishing->turn, error);
}

static bool run_rounds(struct publishing *publishing, struct error *error)
{
	struct turn *turn = &publishing->turn;

	for (;;) {
		bool is_overtaken = false;

		if (!plan(publishing, error))
			return false;
		if (take_turn(publishing, error)) {
			if (!run_steps(publishing, &is_overtaken, error))
				return false;
			if (!is_overtaken)
				return true;
		} else if (!turn->blocker) {
			return false;
		}
		if (!turn_give_way(turn, error))
			return false;
	}
}

/* Takes back all that has been done. False if the destination cannot be left as it was found. */
static bool undo(struct publishing *publishing)
{
	if (publishing->changed)
		return false;
	for (size_t i = publishing->count; i-- > 0;)
		if (!step_undo(&publishing->steps[i]))
			return false;
	if (!turn_withdraw(&publishing->turn))
		return false;
	for (size_t i = publishing->count; i-- > 0;)
		step_remove_parents(&publishing->steps[i]);
	return true;
}

bool publish(struct destination *destination, struct error *error)
{
	struct publishing publishing = { .destination = destination, .count = destination->targets.count };

	publishing.steps = memory_new(publishing.count + 1, sizeof(*publishing.steps));
	turn_init(&publishing.turn, destination);
	for (size_t i = 0; i < publishing.count; i++)
		publishing.steps[i] = (struct step){ .destination = destination,
						     .target = &destination->targets.items[i],
						     .turn = &publishing.turn };

	bool ok = run_rounds(&publishing, error);

	if (!ok && !undo(&publishing) && error->kind != ERROR_CHANGED)
		error_set(error, ERROR_PARTIAL,
			  "%s; the destination is partly updated (restore it again, or delete it)",
			  error->message);
	turn_free(&publishing.turn);
	free(publishing.steps);
	return ok;
}
