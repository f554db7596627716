/*
 * Notices when a tree moves under its save; see protocol.h. It takes no lock and writes nothing, and so has
 * only the times to go by. A build leaves what it changes with an mtime that equals its ctime. A restore sets
 * mtimes back, on every directory that it merges into and on every file that it brings.
 */
#pragma once

#include "cachepipe/fs/read/read.h"

/* Starts watching the paths that have been found. */
struct watch *watch_new(const struct saved_paths *saved_paths);
void watch_free(struct watch *watch);

/*
 * The walk has listed the directory `fd`, which had this status just before, and will save `names` of its
 * items. From one thread at a time. False if out of memory. This and the next two do nothing if `watch` is
 * NULL.
 */
bool watch_note_directory(struct watch *watch, const struct node *node, int fd, const struct stat *status,
			  size_t names);

/* A node has been examined at `leaf` in the directory `at`. From any thread. */
void watch_note_file(struct watch *watch, int at, const char *leaf, const struct stat *status);

/*
 * A node was gone by the time that it was examined. This warns even in a quiet walk, since a later walk will
 * not see the node at all. From any thread.
 */
void watch_note_vanished(struct watch *watch, const struct node *node, bool is_directory);

/* See `saved_paths_check_unmoved`. */
bool watch_check(struct watch *watch, struct error *error);
