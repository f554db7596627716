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
	char *path;    /* On disk, without symlinks above it. */
	char *spelled; /* On disk, as it was asked for. */
};

struct saved_paths {
	struct saved_path *items; /* In the order of their names, and none within another. */
	size_t count, capacity;
	struct strings asked; /* The PATHs, as names. */

	/* Set by the caller: what is left out. */
	const struct pattern_rules *excludes;
	const struct strings *own; /* The resolved paths of cachepipe's stores and outputs. */
	bool may_be_missing;
	const struct warnings *warnings;
	const struct cancel *cancel;
};

/* Warns of each PATH that does not exist, unless it `may_be_missing`. */
bool saved_paths_find(struct saved_paths *saved_paths, const struct places *places,
		      const struct strings *paths, struct error *error);

/* Fails if any lies within a tree that is half restored. */
bool saved_paths_check_above(const struct saved_paths *saved_paths, struct error *error);

/* Whether the excludes or a restore's own files account for `name`. */
bool saved_paths_leave_out(const struct saved_paths *saved_paths, const char *name, bool is_directory);

void saved_paths_free(struct saved_paths *saved_paths);
