/* What can be done to staged entries only when those before them are all written. */
#pragma once

#include "cachepipe/fs/write/destination.h"

/* Makes way for `entry`, whose name has been written before. No other thread may be writing. */
bool finish_make_way(const struct destination *destination, struct stage_dir *stage_dir,
		     const struct entry *entry, struct error *error);

/*
 * After the last parcel: completes large files, makes the hard links, takes out what is unwanted, and gives
 * the directories their modes and times. Leaves each `directories` in order, with one item for each name.
 */
bool finish_entries(const struct destination *destination, struct error *error);

/* The same for the directories that their owner cannot list or search, which `finish_entries` passes over. */
bool finish_shut_directories(const struct destination *destination, const struct stage_dir *stage_dir,
			     struct error *error);

/* These give an open file or directory the owner, mode and mtime of its entry. They set `errno`. */
bool finish_file(const struct stage_dir *stage_dir, int fd, const struct entry *entry, unsigned present_mode);
bool finish_directory(const struct stage_dir *stage_dir, int fd, const struct entry *entry,
		      unsigned present_mode);

/* In a finished stage directory, the entry of a directory; NULL if the archive only implied it. */
const struct entry *finish_find_directory(const struct stage_dir *stage_dir, const char *name);
