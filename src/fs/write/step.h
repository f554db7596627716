/* What publishing does for one target. publish.c says in which order. */
#pragma once

#include "cachepipe/fs/write/destination.h"
#include "fs/share/turn.h"

enum step_action {
	STEP_NONE,    /* The archive had nothing for the target, or the step is done. */
	STEP_CREATE,  /* Nothing is there: one rename, which can be taken back. */
	STEP_REPLACE, /* Something is there, and goes. */
	STEP_KEEP,    /* A file is there that has the right bytes. */
	STEP_MERGE,   /* A directory is there, and the target is one. */
};

/* Set the first three, and zero the rest. */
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

/* Chooses the action by what is there now. Changes nothing. */
bool step_plan(struct step *step, struct error *error);

/* Under the turn: looks for whatever would make the action fail. Changes nothing. */
bool step_check(const struct step *step, struct error *error);

/* Does the action, unless the step turns out to be overtaken. Sets `changed` once there is no way back. */
bool step_run(struct step *step, bool *changed, struct error *error);

/* Takes back a STEP_CREATE; and once the markers are gone too, the parents that were made for it. */
bool step_undo(struct step *step);
void step_remove_parents(const struct step *step);
