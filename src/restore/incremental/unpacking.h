/* Fetching the frames that a roster's files need, and handing all its entries to the sink. */
#pragma once

#include "restore/incremental/roster.h"
#include "restore/source/crew.h"

/* Delivers the crew's entries whose fate it is. The crew's `context` is the roster. */
bool delivery_run(const struct crew *crew, struct error *error);
