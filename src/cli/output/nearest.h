/* Saying why a cache of --auto was no exact hit. */
#pragma once

#include "cachepipe/command/task.h"

/*
 * After its restore: logs how its key differs from the match, or after a miss from the nearest in the stores.
 */
void nearest_log(const struct agent *agent, const struct task *task);
