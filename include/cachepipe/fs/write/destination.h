/*
 * Where a restore may write. The caller adds the targets, opens their stage directories, and writes each
 * entry (write.h) or keeps what is there (keep.h). It then finishes the destination, and publishes it by
 * replacing (publish.h) or by adding (add.h).
 */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/slots.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/path/units.h"
#include "cachepipe/fs/write/move.h"
#include "cachepipe/fs/write/stage_dir.h"

/* One name of the archive, with all below it, and where it goes. */
struct target {
	char *name;
	char *path; /* Absolute. Symlinks that may be followed have been; any other in it will be replaced. */
	const char *glob;     /* The PATH that matched it, if that is a glob. Not owned. */
	bool is_path;         /* The caller or the save named it, so a directory there is never removed. */
	bool through_symlink; /* `path` is where a symlink at the name leads. */
	bool may_keep;        /* See keep.h. */

	/* The destination sets the rest. */
	struct stage_dir *stage_dir;
	bool is_staged;    /* Once finished: the stage directory has an entry of its name. */
	size_t kept_count; /* The number of its entries that stay as they are. */
};

/* The entries that are not staged because the destination has them; see keep.h. */
struct kept {
	pthread_mutex_t lock; /* Guards all this, and each `kept_count`, while workers write. */
	struct kept_item *items;
	size_t count, capacity;
	struct slots by_name;
	struct strings to_copy; /* The names of the files that may have to be copied after all. */
	atomic_bool has_changed;

	/* Both are 0 without `keep_note_pass`. */
	int64_t pass_began_at; /* By `stamp_clock`. */
	int64_t fresh_until;   /* By `clock_now`. */
};

struct destination {
	/* Set by the caller, who zeroes the rest. */
	bool clean;
	bool sets_owners;
	const struct unit_rules *units; /* Set only for a restore that replaces nothing; see add.h. */

	/* What the archive is not expected to hold. `clean` leaves it in place. */
	const struct pattern_rules *excludes;

	/* The caller's excludes, if they take anything more from the archive. */
	const struct strings *left_out;
	const struct strings *own; /* The resolved paths of cachepipe's stores and outputs: never removed. */
	unsigned workers;
	struct cancel *cancel;
	const struct warnings *warnings;

	struct {
		struct target *items;
		size_t count, capacity;
	} targets;
	struct {
		struct stage_dir **items;
		size_t count, capacity;
	} stage_dirs;
	struct owner caller; /* The owner that a new file gets. */
	struct table swept;  /* The directories that `stage_dir_sweep_upwards` has been through. */
	struct kept kept;
	struct table present; /* What `add_survey` found. */
	int64_t finished_at;  /* By `clock_now`; 0 until then. */

	/* Once published: some target holds what the archive lacks, or lacks what it holds. */
	atomic_bool differs;
	atomic_bool kept_existing; /* A unit was not added, because something of it was there. */
};

/* Adds a target and takes over its strings. Writes nothing yet. */
void destination_add(struct destination *destination, struct target target);

/* Gives a target a stage directory on its own mount: in the target, or in the nearest directory above it. */
bool destination_open_stage_dir(struct destination *destination, struct target *target, struct error *error);

/* After the last entry: completes what is staged, and checks that all of it is there. Does so only once. */
bool destination_finish(struct destination *destination, struct error *error);

/* Removes the stage directories. */
void destination_free(struct destination *destination);

/* Opens the deepest directory at or above `path`, and gives the length of its path; or -1 and `errno`. */
int destination_nearest(const char *path, size_t *length);

/* Where a target's entry is staged. The caller closes `at`, which on failure is -1, with `errno` set. */
struct location destination_staged(const struct target *target);
