/* Where a restore may write: the paths that it will publish, and the stage directories where it builds them.
 */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/write/move.h"
#include "cachepipe/fs/write/stage_dir.h"

/* One name of the archive, with all below it, and where it goes. */
struct target {
	char *name;
	char *path; /* Absolute. Symlinks that may be followed have been; any other in it will be replaced. */
	bool is_path; /* The caller or the save named it, so a directory there is never removed. */
	bool through_symlink;
	bool may_reuse; /* See reuse.h. */
	struct stage_dir *stage_dir;
};

struct destination {
	/* Set by the caller, who zeroes the rest. */
	bool clean;
	const struct pattern_rules *excludes; /* What is not missed, and what `clean` spares. */
	const struct strings *own; /* The resolved paths of cachepipe's stores and outputs: never removed. */
	unsigned workers;
	struct cancel *cancel;
	const struct warnings *warnings;

	struct {
		struct target *items;
		size_t count, capacity;
	} targets;
	struct {
		struct destination_stage_dir *items;
		size_t count, capacity;
	} stage_dirs;
};

/* Adds a target and takes over its strings, even on failure. Writes nothing yet. */
bool destination_add(struct destination *destination, struct target target, struct error *error);

/* Gives a target its stage directory: one on the same mount, in the target itself or its nearest existing
 * parent. */
bool destination_open_stage_dir(struct destination *destination, struct target *target, struct error *error);

/* Finishes every stage directory. */
bool destination_finish(struct destination *destination, struct error *error);

/* Removes the stage directories. */
void destination_free(struct destination *destination);

/* Opens the deepest directory at or above `path`, and gives the length of its path; or -1 and `errno`. */
int destination_nearest(const char *path, size_t *length);

/* Opens the directory in the stage directory that holds a target's entry; `at` is -1 on failure, with `errno`
 * set. */
struct spot destination_staged(const struct target *target);
