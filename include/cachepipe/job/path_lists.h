/*
 * Two jobs that use one key for different PATHs, of which neither ever gets what it needs. Lists are of
 * names.
 */
#pragma once

#include "cachepipe/job/job.h"

/* In any order. */
bool path_lists_are_equal(const struct strings *left, const struct strings *right);

/* Warns that the key was saved with the PATHs `saved`, which are not the job's, and says what to do. */
void path_lists_warn(const struct job *job, const struct strings *saved);
