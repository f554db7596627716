/*
 * A restore in two arms, each with its own workers and its own ranges of the download.
 *
 * A split is seldom faster. Workers already share the frames of one stream, whereas a split must fetch the
 * index first, and an arm that is done cannot help the other. It can win only where workers would hinder each
 * other in one directory or one file.
 */
#pragma once

#include "restore/source/worker_group.h"

/* Delivers the entries of one worker group. */
typedef bool arms_deliver(const struct worker_group *group, struct error *error);

/*
 * Divides `whole` by the job's split, runs `deliver` on both parts at once, and notes their times in the
 * reading. `costs` describe all the entries, in order, for a split that must choose its own share.
 */
bool arms_run(const struct worker_group *whole, arms_deliver *deliver, const struct split_chunk *costs,
	      size_t cost_count, struct error *error);
