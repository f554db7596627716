/* The record of what a restore keeps (keep.h), and what becomes of it when finishing and publishing. */
#pragma once

#include <sys/stat.h>

#include "cachepipe/fs/write/destination.h"

/* There is one for every entry of a tree that is up to date, so it does without the name. */
struct kept_item {
	/* Of the entry. */
	struct timespec mtime;
	struct owner owner;
	uint16_t mode;
	uint8_t kind; /* An `enum entry_kind`. */

	/* Of the file that was found. Its ctime stands for its bytes, mode, mtime and links. */
	bool needs_stamp;
	bool must_be_copied;        /* Once that is decided, it is no longer kept. */
	uint32_t names_unaccounted; /* Its links that no entry is known to stand for. */
	uint32_t target;
	union {
		struct {
			uint64_t device, inode, size;
			struct timespec ctime;
		};

		/* Of a directory: what the survey found, so that the merge can pass by where all is right. */
		struct {
			struct kept_item *parent; /* NULL if that is not kept. */
			atomic_size_t kept_below;
			atomic_bool has_work; /* In it, or anywhere below. */
		};
	};
};

/* From any thread. False if out of memory. */
bool kept_add(struct destination *destination, const struct target *target, const struct entry *entry,
	      const struct stat *status, bool may_stay);

/* Whether the file with this status needs neither another mode nor another mtime. */
bool kept_is_stamped(const struct stat *status, const struct entry *entry);

/* After the last entry: keeps the hard links to files that may stay, and stages copies of all other files. */
bool kept_decide(struct destination *destination, struct error *error);

/* NULL unless the entry is kept. Not while entries are being added. */
struct kept_item *kept_find(const struct kept *kept, const char *name);

/* Fails as `kept_fail_changed` unless the file at `spot` is still the one that was found, untouched. */
bool kept_check(struct destination *destination, const struct kept_item *item, struct spot spot,
		struct error *error);

/* Gives a file its entry's mode and time if it lacks them, having checked it once more. */
bool kept_stamp(struct destination *destination, const struct kept_item *item, struct spot spot,
		struct error *error);

/* ERROR_CHANGED, for something in the target. */
bool kept_fail_changed(struct destination *destination, const struct target *target, struct error *error);

void kept_free(struct kept *kept);
