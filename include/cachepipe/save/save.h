/* Saving: walk, read and compress on every worker, and upload meanwhile. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

/* Ends in REPORT_SAVED, _EXISTS, _EMPTY, _SKIPPED (read-only) or _ERROR. */
void save(const struct job *job, struct report *report);
