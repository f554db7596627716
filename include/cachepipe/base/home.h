/* The user's home directory, and the directories that programs keep in it. */
#pragma once

#include "cachepipe/base/error.h"

/* Returns $HOME, or else the directory in the user database. Returns NULL if neither names one. */
const char *home_directory(void);

/*
 * Returns a copy of `path` in which a leading "~/" is replaced by the home directory. No shell does that in
 * `--store=~/cache`, or in a variable that a CI system sets. If there is no home directory to put in, the
 * error is ERROR_USAGE.
 */
char *home_expand(const char *path, struct error *error);

/* These return cachepipe's own directories by the XDG rules, as new strings. They need not exist. */
char *home_cache_directory(struct error *error);
char *home_state_directory(struct error *error);
