/*
 * Two jobs that use one key for different PATHs, of which neither ever gets what it needs. Lists are of
 * names.
 */
#pragma once

#include "cachepipe/job/job.h"

/* In any order. */
bool path_lists_are_equal(const struct strings *left, const struct strings *right);

/* Tells the user of the list that the job's key was saved with, of the job's own, and of the cure. */
void path_lists_warn(const struct job *job, const struct strings *saved);
