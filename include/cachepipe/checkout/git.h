/*
 * Asking git about a checkout. Strangers may have written it, so git is kept from running anything that the
 * checkout names and from using the network. That makes it safe to ask about a checkout that belongs to
 * another user, as a container job's does.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

/*
 * The nearest directory at or above `directory` that holds a .git, as a new string ("" for the root); or
 * NULL.
 */
char *git_find_top(const char *directory);

/* Whether `directory` or one above it holds a .git. This runs nothing. */
bool git_is_checkout(const char *directory);

/* Names of files, relative to the directory that was asked about, in byte order. Starts zeroed. */
struct git_names {
	const char **items;
	size_t count;
	struct buffer text; /* Holds them. */
};

/*
 * These list what lies below `directory`, in submodules too. They fail, with the reason and an empty list,
 * where git is missing or refuses, or finds no checkout; unless the job was cancelled, the caller should then
 * warn and go on.
 */
bool git_list_tracked(const char *directory, struct git_names *names, struct cancel *cancel,
		      struct error *error);

/* What git ignores and does not track. A directory stands for all that is in it. Never `directory` itself. */
bool git_list_ignored(const char *directory, struct git_names *names, struct cancel *cancel,
		      struct error *error);

/*
 * What git neither tracks nor ignores. A directory stands for all that is in it, if git tracks none of that.
 */
bool git_list_untracked(const char *directory, struct git_names *names, struct cancel *cancel,
			struct error *error);

/*
 * Updates the times that git's index has for the unchanged files below `directory`, in submodules too.
 * Without that, `git diff-index` takes each file whose time was set for modified. A failure costs nothing
 * else, and is not reported.
 *
 * This alone may run programs that the repository configures, namely its clean filters. So it leaves another
 * user's repository alone, unless git has been told to trust that.
 */
void git_refresh_index(const char *directory);

bool git_names_have(const struct git_names *names, const char *name);

/*
 * The index of the first name below `directory`, which may be "."; the others follow it. `count` if none is.
 */
size_t git_names_first_below(const struct git_names *names, const char *directory);

void git_names_free(struct git_names *names);

/* The first line of what `git QUESTION` prints, as a new string. `question` is cut into words at spaces. */
char *git_ask(const char *directory, const char *question, struct cancel *cancel, struct error *error);
