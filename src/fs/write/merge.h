/* Moving a staged directory's content into one that exists, descending only where directories collide. */
#pragma once

#include "cachepipe/base/listing.h"
#include "cachepipe/fs/write/destination.h"
#include "fs/share/turn.h"

struct merge {
	struct destination *destination;
	const struct target *target;
	struct turn *turn;
	int from, to;           /* The target's directory in the stage directory, and the one that exists. */
	bool is_fresh;          /* The survey began soon after the status of the kept files was read. */
	atomic_size_t kept_met; /* The kept entries that the survey, or the merge, has come by. */
};

/* Looks for whatever would stop the merge half-way, another restore's turn included, and changes nothing. */
bool merge_survey(struct merge *merge, struct error *error);

/* Merges under the turn's marker, which is removed only if all went well. */
bool merge_run(struct merge *merge, struct error *error);

/*
 * Removes the directory at `location`, known as `relative` within the target, to make way for a file; or with
 * `dry_run` only checks that it may. It may not if it is or holds a .git, a mount point or the store.
 */
bool merge_evict(const struct merge *merge, struct location location, const char *relative, bool dry_run,
		 struct error *error);

/* Warns that a file which is mounted at `path` stays as it is. */
void merge_spare_mounted(struct destination *destination, const char *path);
