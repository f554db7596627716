/* From the PATHs of a save to the trees that it will walk. */
#pragma once

#include <sys/stat.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/path/place.h"

/* One saved path. The symlinks that may be followed on the way to it have been, and no other will be. */
struct saved_path {
	char *name;
	enum entry_kind kind;
	char *path;            /* On disk, without symlinks above it. */
	char *spelled;         /* On disk, as it was asked for. */
	bool is_match;         /* Of a glob. */
	struct timespec mtime; /* When it was found. */
};

struct saved_paths {
	struct saved_path *items; /* In the order of their names, and none within another. */
	size_t count, capacity;
	struct strings asked; /* The PATHs, as names. */

	struct watch *watch; /* See watch.h; NULL for a walk that saves nothing. */

	/* If the caller sets this, each file is checked for a stamp (stamp.h) before it is read. */
	struct stamp_rejects *rejects;

	/* Set by the caller, who zeroes the rest. */
	const struct pattern_rules *excludes;
	const struct strings *own; /* The resolved paths of cachepipe's stores and outputs. */
	bool (*leaves_out)(const void *context, const char *name, bool is_directory); /* Silently; or NULL. */
	const void *leaves_out_context;
	bool may_be_missing;
	bool no_follow, skip_unreadable, keep_owners; /* As the options. */
	const struct warnings *warnings;
	struct cancel *cancel;
};

/* Warns of each PATH that does not exist, unless it `may_be_missing`. */
bool saved_paths_find(struct saved_paths *saved_paths, const struct places *places,
		      const struct strings *paths, struct error *error);

/*
 * The same, at a moment when no restore is at work in or above them, for which it waits; see protocol.h.
 * Fails with ERROR_PARTIAL if one is half restored.
 */
bool saved_paths_find_settled(struct saved_paths *saved_paths, const struct places *places,
			      const struct strings *paths, struct error *error);

/* Before the walk of a save. */
void saved_paths_watch(struct saved_paths *saved_paths);

/*
 * After its last file has been read. Fails with ERROR_CHANGED if a restore has been at work in the tree, and
 * for good if a PATH or much of one has been deleted. Only the first call looks.
 */
bool saved_paths_check_unmoved(struct saved_paths *saved_paths, struct error *error);

/* For a failed call on `path`: whether to go on without it, by `errno` and `skip_unreadable`. Warns if so. */
bool saved_paths_skip_unreadable(const struct saved_paths *saved_paths, const char *path);

/* Whether the excludes, `leaves_out` or a restore's own files account for `name`. */
bool saved_paths_leave_out(const struct saved_paths *saved_paths, const char *name, bool is_directory);

void saved_paths_free(struct saved_paths *saved_paths);
