/* Saying why a cache of --auto was no exact hit. */
#pragma once

#include "cachepipe/command/task.h"

/*
 * After a restore: logs how the task's key differs from the match, or after a miss from the nearest key in
 * the stores.
 */
void nearest_log(const struct agent *agent, const struct task *task);
