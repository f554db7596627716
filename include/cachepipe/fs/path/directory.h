/*
 * Reaching directories without ever following a symlink. Everything that fs/ does to a file is an
 * `*at()` call on a descriptor from here, which is what keeps a restore inside its destination.
 *
 * On failure `errno` says why; a symlink in the way is ENOTDIR. Descriptors are OS_SEARCH_ONLY.
 */
#pragma once

#include <sys/stat.h>

#include "cachepipe/base/name.h"

int directory_open(int at, const char *path);

/* The same, creating what is missing. */
int directory_make(int at, const char *path);

/* The directory that holds `path`, and in `leaf` its name there. */
int directory_open_parent(int at, const char *path, const char **leaf);

/* The directory that holds an absolute path, which is made if it is missing. */
int directory_make_parent(const char *path);

bool directory_chmod(int fd, mode_t mode);

/*
 * Gives the owner full access to a directory of ours that lacks it. True if it did; `before` is set
 * always.
 */
bool directory_grant(int fd, struct stat *before);

/* Whether the entry is the lost+found that mkfs made, rather than a directory that only has that name. */
bool directory_is_lost_and_found(int at, const char *leaf);

/* Keeps the last directory open, since the next name is usually in it too. Starts zeroed. */
struct cursor {
	bool open;
	int root, fd;
	size_t length;
	char path[NAME_LIMIT + 1];
};

/* As `directory_open_parent`, for a valid name; the descriptor stays the cursor's. */
int directory_seek(struct cursor *cursor, int root, const char *name, bool make, const char **leaf);
void directory_leave(struct cursor *cursor);
