/* Between PATHs as they are typed, names in an archive, and paths on this agent. */
#pragma once

#include "cachepipe/base/buffer.h"

struct anchor {
	char *given;    /* Absolute, as the shell would spell it. */
	char *resolved; /* Without symlinks. */
};

struct places {
	struct anchor work;
	struct anchor home; /* NULL strings if there is none. */
};

/* Free them whatever the result. The working directory need not exist. */
bool places_find(struct places *places, const char *directory, struct error *error);
void places_free(struct places *places);

/*
 * Adds the names that a PATH or a glob can have: first the one that a save gives it, then those that it would
 * have under each other anchor that holds it.
 */
bool places_names(const struct places *places, const char *typed, struct strings *names, struct error *error);

/*
 * Spells an absolute path from the working or the home directory, if it lies in one. A new string, or
 * NULL.
 */
char *places_portable(const struct places *places, const char *typed);

/* The absolute path of a name, with any symlinks below its anchor still in it. A new string. */
char *places_path(const struct places *places, const char *name, struct error *error);

/* The part of a glob of names that comes before its first wildcard, and at least its anchor. */
char *places_glob_top(const char *glob);

/* Turns excludes as they are typed into gitignore lines over the names that `paths` have. */
bool places_excludes(const struct places *places, const struct strings *paths, const struct strings *typed,
		     struct strings *lines, struct error *error);
