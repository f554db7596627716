/*
 * A restore that adds the units (path/units.h) that the destination lacks, and replaces nothing. The caller
 * asks for one by setting the destination's `units`.
 */
#pragma once

#include "cachepipe/fs/write/destination.h"

/*
 * Lists what the targets hold already, once their stage directories are open. The answers below come from
 * that list, so they are the same for all names of a unit, whatever happens to the tree meanwhile.
 */
bool add_survey(struct destination *destination, struct error *error);

/* Whether the entry need not be staged, because its unit exists, or it is a directory that does. */
bool add_is_present(struct destination *destination, const struct entry *entry);

/* Whether all names from `first` to `last`, in the archive's order, belong to one unit that exists. */
bool add_is_range_present(struct destination *destination, const char *first, const char *last);

/*
 * Moves each staged unit of which nothing exists into its place, and sets `differs` and `kept_existing`.
 * After a failure the destination may have gained some units, each of them whole.
 */
bool add_publish(struct destination *destination, struct error *error);

/*
 * Whether the resolved `path`, which an archive calls `name`, is or holds anything but directories, excluded
 * files, cachepipe's `own` paths and what restores have left. In doubt, it does. A cache that is one unit is
 * restored only if none of its paths does.
 */
bool add_finds_files(const char *name, const char *path, const struct pattern_rules *excludes,
		     const struct strings *own);
