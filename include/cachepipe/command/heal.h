/*
 * A save that does not let a useless cache keep its key for ever.
 *
 * A save that finds its key taken looks only at the end of the object, in the same round trip. Where that
 * leaves a doubt, the cache is inspected or verified here. It is replaced if it is damaged, short of a pack
 * or untrusted, or if it holds no file and the tree does.
 */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

/* Ends as `save` does. */
void heal_and_save(const struct job *job, struct report *report);
