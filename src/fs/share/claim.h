/*
 * A file that says that a process is at work, and by which others tell whether it still is. See protocol.h.
 */
#pragma once

#include <sys/stat.h>

#include "cachepipe/base/buffer.h"

struct claim;

/* Creates a claim with `text` in it. NULL and `errno` on failure: EEXIST if someone else was quicker. */
struct claim *claim_make(int at, const char *name, mode_t mode, const char *text);

/* Lets a claim die, under whatever names it still has. NULL is fine. */
void claim_drop(struct claim *claim);

enum claim_state {
	CLAIM_ABSENT,
	CLAIM_LIVE,
	CLAIM_DEAD,
};

enum claim_intent {
	CLAIM_LOOK,
	CLAIM_SEIZE, /* A dead claim then seems alive to others, until the view is closed. */
};

/* What was found under the name of a claim. */
struct claim_view {
	enum claim_state state;
	struct stat status;
	const char *text; /* NULL if `claim_make` did not write it. */
	int fd;
	struct buffer content;
};

/*
 * Where its lock proves nothing, a claim is dead when it has not been renewed for `patience` nanoseconds.
 * False, with `errno`, if there is no telling. Close the view whatever the result.
 */
bool claim_examine(int at, const char *name, enum claim_intent intent, int64_t patience,
		   struct claim_view *view);
void claim_close_view(struct claim_view *view);
