/* The user's home directory, and the directories that programs keep in it. */
#pragma once

#include "cachepipe/base/error.h"

/* $HOME, or where that is unset or empty the one in the user database. NULL if neither has one. */
const char *home_directory(void);

/*
 * A copy of `path` with a leading "~/" replaced by the home directory, since no shell does that in
 * `--store=~/cache` or in a variable that a CI system sets. Needing a home and having none is ERROR_USAGE.
 */
char *home_expand(const char *path, struct error *error);

/* cachepipe's own directories, as new strings, by the XDG Base Directory rules. They need not exist. */
char *home_cache_directory(struct error *error);
char *home_state_directory(struct error *error);
