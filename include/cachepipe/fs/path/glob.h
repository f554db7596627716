/*
 * Walking a tree by a glob. The glob is cut into steps of one component each, and the walk carries the set of
 * steps that could come next, so it lists each directory once however many `**` there are. The caller's
 * visitor decides what is taken and which directories are entered.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

#define GLOB_MOST_STEPS 63

/* A set of steps: bit N stands for step N. */
typedef uint64_t glob_steps;

#define GLOB_FIRST_STEP ((glob_steps)1)

/* Starts zeroed. */
struct glob {
	struct strings steps;
	glob_steps globstars;
	glob_steps wildcards; /* The globstars among them. */
};

/* Adds the components of `text` as steps. `typed` is what a message calls the glob. */
bool glob_parse(struct glob *glob, const char *text, const char *typed, struct error *error);
void glob_free(struct glob *glob);

/* Which of the steps that could come next match this name in a directory. */
glob_steps glob_match(const struct glob *glob, glob_steps next, const char *leaf);

/* Whether a name that these steps matched is matched by the whole glob. */
bool glob_is_complete(const struct glob *glob, glob_steps matched);

/* The steps that could come next, inside a directory that these steps matched. */
glob_steps glob_inside(const struct glob *glob, glob_steps matched);

struct glob_walk {
	const struct glob *glob;
	struct buffer path;      /* Where the walk is: absolute, and empty for the root. */
	bool is_at_regular_file; /* During a visit, if the listing says so; that spares a stat. */
	const struct cancel *cancel;
	const char *purpose; /* Follows the path in an error, as in " for the key". */
	bool follows_links;  /* In `path`. Otherwise a symlink there is taken as no directory. */

	/*
	 * Called with `path` at each name that a step matches, in byte order. It may call `glob_list` in
	 * turn.
	 */
	bool (*visit)(void *context, glob_steps matched, bool is_directory, struct error *error);

	/* Whether to go on without a directory that cannot be listed, for the reason in `errno`. */
	bool (*may_skip)(void *context, const char *path);
	void *context;
};

/*
 * Visits the names in the directory at the walk's `path`. One that is not there, or is no directory, has
 * none.
 */
bool glob_list(struct glob_walk *walk, glob_steps next, struct error *error);
