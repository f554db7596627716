/*
 * The registry, through which caches that share sources learn of each other. A cache, here, is a list of
 * PATHs, whatever key it is saved under. The registry lies in .git, or else beside the sources, since the
 * steps of a job may have nothing but the checkout in common.
 *
 * The times that the sources have now are safe for the outputs that are there now: a build or a restore has
 * seen to that. A later time is safe too. So while another cache has outputs, that cache *holds* its sources,
 * and a restore may only move their times forward. That makes the latest time win, in any order.
 *
 * A cache may also turn up with outputs after another has put times back. That cache is then *exposed*, and
 * unless its restore replaces those outputs altogether, all its sources are made new.
 */
#pragma once

#include "sources/scan.h"

/* What the registry says of one cache, besides its PATHs and sources. */
struct cache_facts {
	bool has_outputs_outside; /* Of the checkout, where another container may not see them. */
	bool has_put_back;
	bool is_exposed;
	int64_t newest; /* The latest time among the outputs that were last restored. */

	/*
	 * A source with a later ctime than this was changed by the job, and not by a restore. 0 before a
	 * restore.
	 */
	int64_t watched_since;
};

/* The registry of one checkout. */
struct registry_directory {
	char *top; /* Of the checkout. Paths within it are kept relative, since it may be mounted elsewhere.
		    */
	char *path;
	int lock;             /* -1 unless the directory is locked. */
	struct buffer others; /* The other caches' rows, as they were read. */
	struct buffer own;    /* This cache's row, as it was last read or written. */
	bool is_unreadable;
};

/* A directory of sources that this cache has in common with others. */
struct shared_root {
	char *path;
	bool is_held;
	int64_t watched_since; /* The latest among those caches. */
};

/* The registry as one cache sees it. */
struct registry {
	struct source_scope *scope;
	char id[2 * 8 + 1];
	struct cache_facts own;
	bool has_outputs;

	struct {
		struct registry_directory *items; /* Several, if the sources lie in several checkouts. */
		size_t count, capacity;
	} directories;
	struct {
		struct shared_root *items;
		size_t count, capacity;
	} shared;
	char holder[256]; /* For messages: a PATH of a cache that holds some of the sources. */

	/* Of the kind ERROR_NONE, unless the registry cannot be kept. Then no time may go back. */
	struct error failure;
};

/*
 * Reads the registry, and leaves the other caches' outputs out of the scope. With `to_write`, it first waits
 * for the lock. Close the registry whatever the result.
 */
bool registry_open(struct registry *registry, struct source_scope *scope, bool to_write, struct error *error);
void registry_close(struct registry *registry);

/* Whether another cache holds the source at `path`. */
bool registry_is_held(const struct registry *registry, const char *path);

/* The latest `watched_since` among the caches that have the source at `path`. */
int64_t registry_watched_since(const struct registry *registry, const char *path);

/*
 * Sets this cache's `watched_since` at the end of a restore: to the present if the restore was a `hit`, and
 * so may have set times. A miss sets none, and must not hide what the job has changed since an earlier
 * restore.
 */
void registry_watch(struct registry *registry, bool hit);

/* Looks at this cache's outputs again, and writes its row. If the writing fails, `failure` says why. */
bool registry_write(struct registry *registry, struct error *error);

/* The record of the sources as this cache's last restore found them. Reading is false if there is none. */
void registry_keep_record(struct registry *registry, const struct buffer *record);
bool registry_read_record(const struct registry *registry, struct buffer *record);
