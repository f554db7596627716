/*
 * A unit that has several parts takes several renames to publish, and a restore may be killed between them.
 * So the restore first lists the parts in a journal in its stage directory. Whoever sweeps a dead stage
 * directory away removes the units that were left incomplete.
 */
#pragma once

#include <sys/stat.h>

#include "cachepipe/base/buffer.h"

/* Appends a part, with its staged status and its future path. False means out of memory. */
bool journal_add(struct buffer *journal, bool starts_unit, const struct stat *status, const char *path);

/* Writes the journal into the open stage directory. Sets `errno` on failure. */
bool journal_write(const struct buffer *journal, int stage);

/* Removes the incomplete units of a dead stage directory, if it has a journal and is this user's own. */
void journal_roll_back(int stage);
