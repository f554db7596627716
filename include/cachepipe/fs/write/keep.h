/*
 * Sparing a restore the files that it would only replace by their equals. The rule is that a restore over any
 * tree gives what a restore into an empty directory gives. So a file in the destination stays only if it
 *
 *  - has the bytes and the holes of its entry;
 *  - has the owner that a new file would have, and no setuid bit, capability or other attribute;
 *  - is not open for writing, as far as the kernel tells;
 *  - has exactly the names that the archive links together;
 *  - and, on overlayfs, has one name and the right mode and time. It may lie in a lower layer, where any
 *    change would copy it up and part it from its other names.
 *
 * This is the policy for every kind of cache. They differ only in how they know the bytes: a plain archive
 * has them at hand, and an incremental one has digests, or a stamp (stamp.h).
 *
 * A file that stays is not staged, and gets its entry's mode and time while publishing. One that has the
 * right bytes but may not stay is copied into the stage directory, so that it need not be fetched. Nor is a
 * directory staged that is there already, until something is written into it.
 *
 * What is kept is checked again before anything is published, and again just before it is changed. If it is
 * no longer as it was, the restore fails with ERROR_CHANGED, sets the destination's `kept.has_changed`, and
 * must start again without keeping. So nothing can be kept from a stream, which cannot be read twice.
 */
#pragma once

#include "cachepipe/fs/stamp.h"
#include "cachepipe/fs/write/destination.h"
#include "cachepipe/fs/write/write.h"

/* One thread's means of looking at the destination. Starts zeroed. */
struct keeper {
	struct buffer directory; /* The path of the directory that it last looked in. */
	int fd;                  /* On that directory, or -1. */
	dev_t device;            /* Of the last file, and what is known of its file system. */
	bool is_local, is_overlay;
	struct stamp_device stamps;
	bool plain_reads;          /* The file system cannot say whether a read would wait. */
	unsigned vain_comparisons; /* Comparisons in a row that were in vain. */
};

void keep_close(struct keeper *keeper);

/* A regular file that the destination has in the place of an entry. */
struct old_file {
	struct stat status;
	bool is_on_overlay;

	/*
	 * These are found by `keep_open_to_compare`. A stamp that the state directory knows rules them out.
	 */
	bool has_attributes, has_writers;
	bool is_fit_for_stamp;
};

/* Whether a file that has the bytes of `entry` may stay, if its names turn out right too. */
bool keep_may_stay(const struct old_file *old, const struct entry *entry, struct owner owner_of_new_file);

/* Whether the target's `may_keep` is set and it has a regular file, of any size, for `entry`. */
bool keep_find(struct keeper *keeper, const struct target *target, const struct entry *entry,
	       struct old_file *old);

/* Opens for reading the file that `keep_find` has just found. Returns -1 on failure. */
int keep_open(const struct keeper *keeper, const struct target *target, const struct entry *entry);

/*
 * The same, but only if the file has the entry's size, and has data exactly where `map` says, which is
 * everywhere for NULL. Any change to the file after this call will show in its status.
 */
int keep_open_to_compare(struct keeper *keeper, const struct target *target, const struct entry *entry,
			 const struct extents *map, struct old_file *old);

/*
 * Records that the old file has the bytes of `entry`, which takes the place of writing the entry. Hard links
 * to it are written as usual. From any thread.
 */
bool keep_file(struct destination *destination, const struct target *target, const struct entry *entry,
	       const struct old_file *old, struct error *error);

/*
 * Does all that for a payload that is a whole file, by comparing its bytes; or the like for a directory.
 * False is no failure, and means that the payload must be written.
 */
bool keep_payload(struct keeper *keeper, struct destination *destination, const struct target *target,
		  const struct payload *payload);

/*
 * Says that every kept file's status was read just now, in a pass that began at `began`, by `clock_now`. A
 * second pass would leave as long a gap as the first took, so publishing within that time does without one.
 */
void keep_note_pass(struct destination *destination, int64_t began);
