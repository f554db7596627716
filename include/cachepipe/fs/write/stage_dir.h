/*
 * A draft is a private directory on the destination's file system, where a restore stages its tree before
 * any of it is shown. Its owner holds a lock on it, so a draft that can be locked was left by a killed
 * restore.
 */
#pragma once

#include <pthread.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"

#define DRAFT_PREFIX ".cachepipe-stage-"
#define DRAFT_NAME_SIZE (sizeof(DRAFT_PREFIX) + 10)

/* The directory within the draft that stands for the name ".". */
#define DRAFT_TREE "tree"

/* Entries that cannot be completed until all others are written. Owns their strings. */
struct deferred {
	struct deferred_item {
		struct entry entry;
		size_t order;
	} * items;
	size_t count, capacity;
};

struct draft {
	char *base; /* The directory that holds it. */
	char name[DRAFT_NAME_SIZE];
	bool may_grant;
	int base_fd, fd, tree;
	unsigned mask; /* The mode bits that a new file loses here, to the umask or a default ACL. */

	pthread_mutex_t lock; /* Guards the lists while workers write. */
	struct deferred large_files, hardlinks, directories, unwanted;
	bool rewritten; /* Some entry was taken out again. */
};

/*
 * Makes a draft in `base`, whose mode and mtime stay as they are, and removes abandoned ones. With
 * `may_grant`, a base that is read-only is no obstacle to its owner.
 */
struct draft *draft_open(const char *base, bool may_grant, struct error *error);

/* Removes the draft and whatever is still in it. NULL is fine. */
void draft_close(struct draft *draft, unsigned workers);

/* Removes the drafts that killed restores left in a directory; or the one of this name, if it is such. */
void draft_sweep(int directory, bool may_grant);
void draft_sweep_one(int directory, const char *name, bool is_directory);

void draft_new_name(char name[DRAFT_NAME_SIZE]);

/* Copies an entry into one of the draft's lists. From any thread. */
bool draft_defer(struct draft *draft, struct deferred *list, const struct entry *entry, struct error *error);
void draft_clear(struct deferred *list);

/* The error for a failed call on a staged entry, by `errno`: a clash between entries is ERROR_CORRUPT. */
bool draft_fail(const struct draft *draft, const char *name, struct error *error);
