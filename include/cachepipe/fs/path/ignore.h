/* The .gitignore files in force at one point of a walk. Paths are absolute, and the root is "". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/error.h"

/* Starts zeroed. */
struct key_ignore {
	struct key_ignore_level *items;
	size_t count;
	size_t capacity;
};

/*
 * Enters the directories above `start`, from the top of the repository that holds `directory`, or without one
 * from `directory` itself. Git's other sources of rules differ between machines, and are not read.
 */
bool key_ignore_begin(struct key_ignore *ignore, const char *directory, const char *start,
		      struct error *error);
void key_ignore_free(struct key_ignore *ignore);

bool key_ignore_enter(struct key_ignore *ignore, const char *path, struct error *error);
void key_ignore_leave(struct key_ignore *ignore);

/* Whether `path`, a directory in the one last entered, is ignored. */
bool key_ignore_covers(const struct key_ignore *ignore, const char *path);
