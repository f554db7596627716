/*
 * The names of a save, in the archive's order. Only the listing is done here, since only that must be done
 * by one thread at a time; examining each file is left to whichever worker is free.
 */
#pragma once

#include "cachepipe/fs/read/read.h"

struct walk;

struct walk *walk_new(const struct saved_paths *saved_paths);
void walk_free(struct walk *walk);

/* Gives the caller the next node, whose name is NULL at the end. Directories come examined. */
bool walk_next(struct walk *walk, struct node *node, struct error *error);
