/*
 * Counting what is in a stage directory against what was written to it. A cleaner of temporary files, or a
 * `git clean`, may remove any of it at any time, and a rename would publish the rest without complaint.
 */
#pragma once

#include "cachepipe/fs/write/destination.h"

/* Counts the whole tree, in which no directory may be shut yet, and records the size of each directory. */
bool tally_count(const struct destination *destination, struct stage_dir *stage_dir, struct error *error);

/* Fails unless the staged directory `name` had this many names when it was counted. */
bool tally_check(const struct stage_dir *stage_dir, const char *name, size_t names, struct error *error);

/* Counts the directories of a target again, if the first count is no longer fresh. */
bool tally_refresh(const struct destination *destination, const struct target *target, struct error *error);
