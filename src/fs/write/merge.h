/* Moving a staged directory's content into one that exists, descending only where directories collide. */
#pragma once

#include "cachepipe/fs/write/destination.h"
#include "fs/path/listing.h"

struct merge {
	const struct destination *destination;
	const struct target *target;
	int from, to; /* The target's directory in the stage directory, and the one that exists. */
};

/* Looks for whatever would stop the merge half-way, and changes nothing. */
bool merge_survey(const struct merge *merge, struct error *error);

/* Merges under the lock of the marker, which is removed only if all went well. */
bool merge_run(const struct merge *merge, struct error *error);

/*
 * Removes the directory at `spot`, known as `relative` within the target, to make way for a file; or with
 * `dry_run` only checks that it may. It may not if it is or holds a .git, a mount point or the store.
 */
bool merge_evict(const struct merge *merge, struct spot spot, const char *relative, bool dry_run,
		 struct error *error);

/*
 * Likewise removes what the archive lacks from the directory `at`, but for all that a clean restore
 * spares.
 */
bool merge_clean(const struct merge *merge, int at, const char *directory, const struct listing_item *item,
		 bool dry_run, struct error *error);
