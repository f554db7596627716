/* The part of keep.c that finishing and publishing use: the record of what a restore keeps. */
#pragma once

#include <sys/stat.h>

#include "cachepipe/fs/write/destination.h"

/* There is one for every entry of a tree that is up to date, so it is small, and does without the name. */
struct kept_item {
	struct table_key name;

	/* Of the entry. */
	struct timespec mtime;
	struct owner owner;
	uint32_t target;
	uint16_t mode;
	uint8_t kind; /* An `enum entry_kind`. */

	bool needs_update : 1;   /* The file has another mode or mtime. */
	bool must_be_copied : 1; /* The file may not stay, and is no longer kept. */
	union {
		struct {
			uint64_t size;
			uint64_t status_hash;       /* Of the file's stamp when it was found. */
			uint32_t names_unaccounted; /* Its links that no entry is known to stand for. */
		};

		/* Of a directory: what the survey found, so that the merge can pass by where all is right. */
		struct {
			struct kept_item *parent; /* NULL if that is not kept. */
			atomic_size_t kept_below;
			atomic_bool has_work; /* In it, or anywhere below. */
		};
	};
};

/* Whether a file or directory with this status needs neither another mode nor another mtime. */
bool kept_is_up_to_date(const struct stat *status, const struct entry *entry);

/* After the last entry: keeps the hard links to files that may stay, and stages copies of all other files. */
bool kept_decide(struct destination *destination, struct error *error);

/* NULL unless the entry is kept. Not while entries are being added. */
struct kept_item *kept_find(const struct kept *kept, const char *name);

/*
 * The kept files of an open directory need not be checked again if they are fresh when the survey begins (see
 * `keep_note_pass`), and no other restore has been in that directory since their status was read.
 */
bool kept_are_fresh(const struct kept *kept);
bool kept_are_undisturbed_in(const struct kept *kept, int directory);

/* Fails as `kept_fail_changed` unless the file at `location` is still the one that was found, untouched. */
bool kept_check(struct destination *destination, const struct kept_item *item, struct location location,
		struct error *error);

/* Gives a file its entry's mode and time if it lacks them, having checked it once more. */
bool kept_update(struct destination *destination, const struct kept_item *item, struct location location,
		 struct error *error);

/* Fails with ERROR_CHANGED, for something in the target. */
bool kept_fail_changed(struct destination *destination, const struct target *target, struct error *error);

void kept_free(struct kept *kept);
