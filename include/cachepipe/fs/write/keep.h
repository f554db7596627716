/*
 * Sparing a restore the files that it would only replace by their equals. A file in the destination that has
 * the bytes of its entry is not staged: it is noted, stays where it is, and gets the entry's mode and time
 * while publishing. Nor is a directory staged that is there already, until something is written into it.
 *
 * Only a file of the caller's own may stay, and only if its names are exactly those that the archive links
 * together. Any other that has been noted is copied into the stage directory when that is finished.
 *
 * What has been noted is checked again before anything is published, and again just before it is changed. If
 * it is no longer as it was, the restore fails with ERROR_CHANGED, sets the destination's `kept.has_changed`,
 * and must start again without keeping. So nothing can be kept from a stream, which cannot be read twice.
 */
#pragma once

#include "cachepipe/fs/write/destination.h"
#include "cachepipe/fs/write/write.h"

/* One thread's own. Starts zeroed. */
struct keeper {
	struct buffer directory; /* The path of the last one looked in. */
	int fd;                  /* On that directory, or -1. */
	dev_t device;            /* Of the last file, and what is known of its file system. */
	bool is_local, is_overlay;
	bool plain_reads;  /* The file system cannot say whether a read would wait. */
	unsigned setbacks; /* Comparisons in a row that were in vain. */
};

void keep_close(struct keeper *keeper);

/*
 * Whether the target's `may_keep` is set and it has a regular file for `entry`, of its size. Gives its
 * status.
 */
bool keep_examine(struct keeper *keeper, const struct target *target, const struct entry *entry,
		  struct stat *status);

/*
 * The same for a file of any size. A write in this tick of the clock would not show in the status, so pass it
 * to `keep_file` only where the state directory vouches for the bytes, and not after reading them.
 */
bool keep_find(struct keeper *keeper, const struct target *target, const struct entry *entry,
	       struct stat *status);

/* Opens for reading the file that either has just found; or -1. */
int keep_open(const struct keeper *keeper, const struct target *target, const struct entry *entry);

/*
 * Notes that the file with this status, which was taken before its bytes were read, has the bytes of `entry`.
 * This takes the place of writing the entry. Hard links to it are written as usual. From any thread.
 */
bool keep_file(struct destination *destination, const struct target *target, const struct entry *entry,
	       const struct stat *status, struct error *error);

/*
 * All of that for a parcel that is a whole file, by comparing its bytes; or the like for a directory. False
 * is no failure: write the parcel.
 */
bool keep_parcel(struct keeper *keeper, struct destination *destination, const struct target *target,
		 const struct parcel *parcel);
