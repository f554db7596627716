/* Telling people what a job did. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"
#include "cachepipe/measure/summary.h"
#include "cli/options/options.h"

/* The result line; and after a transfer the stall summary, the advice and the spill. Not the error.
 * `title` is the job's key, or the name of a cache of --auto, which then stands for all of its keys. */
void outcome_log(enum command command, const char *title, const struct job *job, const struct report *report,
		 const struct summary_totals *io);

/* What the store did, under -v. */
void outcome_log_io(const struct summary_totals *io);
