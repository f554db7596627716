/*
 * The markers of one restore while it publishes; see protocol.h. A call that meets the turn of another
 * restore fails and sets `blocker`. The caller then withdraws, waits for that directory, and starts again.
 */
#pragma once

#include "cachepipe/base/table.h"
#include "cachepipe/fs/write/destination.h"

struct turn {
	const struct destination *destination;
	char name[STAGE_DIR_NAME_SIZE];
	char digest[17];           /* Of the excludes that make this restore a partial one. */
	struct strings file_lines; /* What a marker for files covers, in order. */
	bool lines_are_sorted;
	struct table file_paths; /* The paths of those files, and the lines. */

	struct {
		struct turn_claim *items;
		size_t count, capacity;
	} claims;
	struct {
		struct turn_place *items;
		size_t count, capacity;
	} places;
	struct table places_by_path; /* One more than the index. */

	_Atomic(char *) blocker;
};

void turn_init(struct turn *turn, const struct destination *destination);

/* Markers that still stand are dead from now on. */
void turn_free(struct turn *turn);

/* Announces a target that is a file. All must be announced before the first marker is placed. */
bool turn_add_file(struct turn *turn, const struct target *target, struct error *error);

/* Places a marker in a target that is a directory; or for the files, in the directory that holds this one. */
bool turn_mark_tree(struct turn *turn, const struct target *target, struct error *error);
bool turn_mark_files(struct turn *turn, const struct target *target, struct error *error);

/* Whether the directory that holds a target has a marker, alive or dead. */
bool turn_is_marked_beside(const struct target *target);

/* Fails if another restore is at work above one of the targets. */
bool turn_check_above(struct turn *turn, struct error *error);

/* Fails if one is in the open directory `path`. From any thread. */
bool turn_check_in(struct turn *turn, int directory, const char *path, struct error *error);

/* Leaves every directory as it was found. False if a marker of ours had to stay. */
bool turn_withdraw(struct turn *turn);

/* Withdraws, and waits for the blocker if there is one. */
bool turn_give_way(struct turn *turn, struct error *error);

/*
 * After a merge: removes its marker, or leaves a dead one for what an earlier restore left and this one has
 * not put right. The caller holds the directory's latch. Sets `errno` on failure.
 */
bool turn_end_tree(struct turn *turn, const struct target *target, int directory);

/* Marks a directory again, when something has failed after `turn_end_tree`. */
void turn_resume_tree(struct turn *turn, const struct target *target, int directory);

/* The same as `turn_end_tree` for all the markers for files. */
bool turn_end_files(struct turn *turn, struct error *error);

/* During a merge: removes a dead marker further down, if this restore puts right all that it covers. */
bool turn_heal(const struct turn *turn, int directory);
