/*
 * A stage directory is a private directory on the destination's file system, where a restore builds its tree
 * before any of it is shown. It holds that tree, and a claim that says that the restore is alive; see
 * protocol.h.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/protocol.h"

#define STAGE_DIR_NAME_SIZE (sizeof(STAGE_DIR_PREFIX) + 10)

/* The names in a stage directory. The tree's top stands for the name ".". */
#define STAGE_DIR_TREE "tree"
#define STAGE_DIR_CLAIM "claim"

/* Entries that cannot be completed until all others are written. Owns their strings. */
struct deferred {
	struct deferred_item {
		struct entry entry;
		size_t order;
	} * items;
	size_t count, capacity;
};

struct stage_dir {
	char *base; /* The path of the directory that holds it. */
	char name[STAGE_DIR_NAME_SIZE];
	bool may_grant;
	int base_fd, fd, tree;
	struct claim *claim;
	bool suits_stamps; /* See stamp.h. Nobody else can open a staged file, so its other rules hold. */
	unsigned mask;     /* The mode bits that a new file loses here, to the umask or a default ACL. */

	/* Set by the destination that it belongs to. */
	uint64_t mount;
	bool holds_reserved_names;
	bool sets_owners;

	pthread_mutex_t lock; /* Guards the lists while workers write, and `sizes` while they count. */
	struct deferred large_files, hardlinks, directories;
	struct deferred unwanted; /* Excluded, but staged in case a hard link needs them. */
	bool rewritten;           /* Some entry was taken out again. */

	/* What should be in the tree; see `write_count_staged`. */
	_Atomic uint64_t files_made;       /* Names of all kinds but directories, less those taken out. */
	_Atomic uint64_t directories_made; /* Of those that are entries. */
	struct table sizes;                /* One more than the number of names in each directory. */
};

/*
 * Makes a stage directory in `base`, whose mode and mtime stay as they are. With `may_grant`, a base that is
 * read-only is no obstacle to its owner.
 */
struct stage_dir *stage_dir_open(const char *base, bool may_grant, struct error *error);

/* Removes the stage directory and whatever is still in it. NULL is fine. */
void stage_dir_close(struct stage_dir *stage_dir, unsigned workers);

void stage_dir_new_name(char name[STAGE_DIR_NAME_SIZE]);

/* Copies an entry into one of the stage directory's lists. From any thread. */
bool stage_dir_defer(struct stage_dir *stage_dir, struct deferred *list, const struct entry *entry,
		     struct error *error);
void stage_dir_clear(struct deferred *list);

/*
 * The error for a failed call on a staged entry, by `errno`. A clash between entries is ERROR_CORRUPT, unless
 * the file system is to blame for it.
 */
bool stage_dir_fail(const struct stage_dir *stage_dir, const char *name, struct error *error);

/* Fails if the file system has taken `name` for another that was staged before it. */
bool stage_dir_check_spelling(const struct stage_dir *stage_dir, const char *name, struct error *error);

/* The error for when something else has removed what was staged. */
bool stage_dir_fail_vanished(const struct stage_dir *stage_dir, struct error *error);

/* Removing the stage directories that killed restores have left. Nothing here is worth failing for. */

/* Removes the stage directory `name` from the directory `at`, if it is dead. */
void stage_dir_sweep(int at, const char *name);

/*
 * Sweeps the directory at the resolved `path` and all above it, but for those that `swept` remembers. A
 * restore stages in the nearest directory that exists, and a build may have made nearer ones since.
 */
void stage_dir_sweep_upwards(const char *path, struct table *swept);
