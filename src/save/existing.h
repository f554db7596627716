/* Whether the key of a save is taken already, as far as one round trip tells. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

enum existing {
	EXISTING_NONE, /* The key is free. */

	/* It holds a cache, which only `update` may replace; but see the report's `doubt`. */
	EXISTING_STANDS,
	EXISTING_YIELDS,  /* Whatever it holds is to be replaced. */
	EXISTING_UNKNOWN, /* The store failed, and the report has the error. */
};

enum existing existing_judge(const struct job *job, struct report *report);
