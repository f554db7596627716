/*
 * A stage directory is a private directory on the destination's file system, where a restore stages its tree
 * before any of it is shown. Its owner holds a lock on it, so a stage directory that can be locked was left
 * by a killed restore.
 */
#pragma once

#include <pthread.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"

#define STAGE_DIR_PREFIX ".cachepipe-stage-"
#define STAGE_DIR_NAME_SIZE (sizeof(STAGE_DIR_PREFIX) + 10)

/* The directory within the stage directory that stands for the name ".". */
#define STAGE_DIR_TREE "tree"

/* Entries that cannot be completed until all others are written. Owns their strings. */
struct deferred {
	struct deferred_item {
		struct entry entry;
		size_t order;
	} * items;
	size_t count, capacity;
};

struct stage_dir {
	char *base; /* The directory that holds it. */
	char name[STAGE_DIR_NAME_SIZE];
	bool may_grant;
	int base_fd, fd, tree;
	unsigned mask; /* The mode bits that a new file loses here, to the umask or a default ACL. */

	pthread_mutex_t lock; /* Guards the lists while workers write. */
	struct deferred large_files, hardlinks, directories, unwanted;
	bool rewritten; /* Some entry was taken out again. */
};

/*
 * Makes a stage directory in `base`, whose mode and mtime stay as they are, and removes abandoned ones. With
 * `may_grant`, a base that is read-only is no obstacle to its owner.
 */
struct stage_dir *stage_dir_open(const char *base, bool may_grant, struct error *error);

/* Removes the stage directory and whatever is still in it. NULL is fine. */
void stage_dir_close(struct stage_dir *stage_dir, unsigned workers);

/* Removes the stage directories that killed restores left in a directory; or the one of this name, if it is
 * such. */
void stage_dir_sweep(int directory, bool may_grant);
void stage_dir_sweep_one(int directory, const char *name, bool is_directory);

void stage_dir_new_name(char name[STAGE_DIR_NAME_SIZE]);

/* Copies an entry into one of the stage directory's lists. From any thread. */
bool stage_dir_defer(struct stage_dir *stage_dir, struct deferred *list, const struct entry *entry,
		     struct error *error);
void stage_dir_clear(struct deferred *list);

/* The error for a failed call on a staged entry, by `errno`: a clash between entries is ERROR_CORRUPT. */
bool stage_dir_fail(const struct stage_dir *stage_dir, const char *name, struct error *error);
