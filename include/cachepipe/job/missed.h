/* A note, in the state directory, from a restore that missed its key to the save that follows it. */
#pragma once

#include "cachepipe/job/job.h"

/* Leaves the note for the job's key and store, or takes an earlier one away. */
void missed_note(const struct job *job, bool missed);

/* Whether there is such a note, which is then taken away. */
bool missed_take(const struct job *job);
