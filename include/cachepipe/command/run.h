/* The policy of `run`: whether a save follows the command, and whether it may replace the key. */
#pragma once

#include "cachepipe/command/task.h"

enum run_ending {
	RUN_SUCCEEDED, /* Or failed, and is to be saved even so. */
	RUN_FAILED,
	RUN_INTERRUPTED,
	RUN_NOT_STARTED,
	RUN_SKIPPED, /* Because every hit was exact. */
};

/*
 * Makes a cache whose report is still that of its restore ready for the save. Returns NULL; or the reason why
 * it is not to be saved, having marked it as passed over.
 */
const char *run_prepare_save(struct cache *cache, enum run_ending ending);

/* Whether the archive that a restore matched is the one that a save of this job would replace. */
bool run_matched_own_key(const struct job *job, const struct report *report);
