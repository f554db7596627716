/* Workers, frames in flight and connections, derived together from one budget of memory and descriptors. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

struct budget {
	size_t memory; /* For all of it. */
	unsigned workers;
	size_t spare_frames; /* Packed frames that a save may hold, beyond one for each worker. */
	struct store_budget transfer;
};

/* How many of `count` jobs can run at once, each with a share worth having. */
unsigned budget_jobs_at_once(const struct agent *agent, size_t count);

/* Notes in the report what it chose, and sets up the spill there. */
struct budget budget_for_save(const struct job *job, struct report *report);

/* Sets up `spill`, which the transfers will count in. */
struct budget budget_for_restore(const struct job *job, size_t frame_size, struct spill *spill);

/* Notes in the report what was chosen. */
void budget_note(const struct budget *budget, struct report *report);

/* Fails if a cache of this size passes the limits, which are the same for saves and restores. */
bool budget_check_size(const struct agent *agent, uint64_t entries, uint64_t bytes, struct error *error);
