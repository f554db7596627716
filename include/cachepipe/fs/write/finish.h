/* What can be done to a stage directory only when the entries before are all written. */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/fs/write/stage_dir.h"

/* Makes way for `entry`, whose name has been written before. No other thread may be writing. */
bool finish_make_way(struct stage_dir *stage_dir, const struct entry *entry, const struct cancel *cancel,
		     struct error *error);

/*
 * After the last parcel: completes large files, makes the hard links, takes out what is unwanted, and gives
 * the directories their modes and times. Leaves `directories` in order, with one item for each name.
 */
bool finish_stage_dir(struct stage_dir *stage_dir, unsigned workers, const struct cancel *cancel,
		      struct error *error);

/* Sets the mode and mtime of a directory that `fd` stands for. `present` is its mode now. Sets `errno`. */
bool finish_directory(int fd, const struct entry *entry, unsigned present);

/* In a finished stage directory, the entry of a directory; NULL if the archive only implied it. */
const struct entry *finish_find_directory(const struct stage_dir *stage_dir, const char *name);
