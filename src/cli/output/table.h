/* The small table with which a step of several caches ends. */
#pragma once

#include "cachepipe/command/task.h"

/* Logs a row for each cache: what became of it, the bytes that were moved, and the time. */
void table_log(const struct tasks *tasks);
