/* The policy of `run`: whether a save follows the command, and whether it may replace the key. */
#pragma once

#include "cachepipe/command/task.h"

enum run_ending {
	RUN_SUCCEEDED,
	RUN_FAILED,
	RUN_FAILED_BUT_SAVES, /* Because of --save-on-failure. */
	RUN_INTERRUPTED,
	RUN_NOT_STARTED,
	RUN_SKIPPED, /* Because every hit was exact. */
};

/* Why a task that has been restored is not to be saved, or NULL if it is. */
const char *run_objection(const struct task *task, enum run_ending ending);

/* The task's request to save, with what its restore and the command have shown. It borrows from `task`. */
struct save_request run_save_request(const struct agent *agent, const struct task *task,
				     enum run_ending ending);

/* Whether the archive that a restore matched is the one that a save of this cache would replace. */
bool run_matched_own_key(const struct agent *agent, const struct cache *cache,
			 const struct restored *restored);
