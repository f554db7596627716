/*
 *	plan ─▶ place the markers ─▶ check ─▶ create ─▶ replace, keep, merge ─▶ remove the markers
 *	  ▲                            │         │
 *	  └── another restore's turn ──┘         │
 *	  └── another restore made it first ─────┘
 */
#include "cachepipe/fs/write/publish.h"

#include <stdlib.h>

#include "cachepipe/base/name.h"
#include "fs/write/step.h"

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
	return mark_files(publishing, true, &has_marked, error) &&
	       (!has_marked || turn_check_above(turn, error));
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

/* False if the destination is no longer as it was found. */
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

	publishing.steps = calloc(publishing.count + 1, sizeof(*publishing.steps));
	if (!publishing.steps)
		return fail_memory(error);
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
