/*
 * A merge into an existing tree cannot be atomic, so a marker file stands in the tree while it is under way.
 * One that stays says that the tree is half restored. The merge also holds a lock on it, which makes two
 * restores into one directory take turns.
 */
#pragma once

#include "cachepipe/base/cancel.h"

#define MARKER_NAME ".cachepipe-incomplete"

/* Puts the marker into a directory. `placed` is false if it was there already. Sets `errno` on failure. */
bool marker_place(int directory, bool *placed);

/* Places it if need be, waits for its lock, and returns the descriptor that holds that; or -1. */
int marker_lock(int directory, const char *path, struct cancel *cancel, struct error *error);

/* Removes a marker that no running merge holds. */
void marker_clear(int directory);

/* Fails with `kind` if a directory at or above the resolved `path` has a marker. */
bool marker_check(const char *path, enum error_kind kind, struct error *error);

/* The error for a marker that was found in the directory `path`. */
bool marker_found(const char *path, enum error_kind kind, struct error *error);
