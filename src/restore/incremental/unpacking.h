/* Fetching the frames that an entry table's files need, and handing all its entries to the sink. */
#pragma once

#include "restore/incremental/entry_table.h"
#include "restore/source/worker_group.h"

/* Delivers the worker group's entries whose fate it is. The worker group's `context` is the entry table. */
bool unpacking_run(const struct worker_group *group, struct error *error);
