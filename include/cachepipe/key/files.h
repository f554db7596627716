/* Finding the files that a key hashes. */
#pragma once

#include "cachepipe/key/key.h"

/*
 * Appends the names of the regular files, and symlinks to them, that `glob` matches. Names are relative to
 * `directory`, a path without symlinks, unless the glob starts at "~" or at an absolute path outside it.
 *
 * From a `**` on, wildcards pass over .git, node_modules, cachepipe's own directories and any directory that
 * a .gitignore ignores; but what git tracks in an ignored one is found. Wildcards lead through a symlink to a
 * directory that they have not reached otherwise.
 */
bool key_files_find(const char *glob, const char *directory, const struct key_context *context,
		    struct strings *names, struct error *error);

/* Returns the path of a file that `key_files_find` has named, as a new string. */
char *key_files_path(const char *name, const char *directory, struct error *error);
