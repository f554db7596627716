/* Showing that a long job moves: a bar on a terminal, and a plain line now and then in a log. */
#pragma once

#include "cachepipe/base/thread.h"
#include "cachepipe/command/task.h"
#include "cli/options/options.h"

struct progress {
	const char *verb;
	const struct tasks *tasks;
	int64_t start, interval;
	struct cancel stop;
	struct thread thread;
};

/* Zeroes the caches' counters, and shows their sums. A job does not fail for want of a display. */
void progress_start(struct progress *progress, const char *verb, struct tasks *tasks,
		    const struct options *options);
void progress_stop(struct progress *progress);

/* One line of under `size` characters, with a bar if `bar` and the total is known. */
void progress_format(char *line, size_t size, const char *verb, const struct job_progress *counters,
		     int64_t elapsed, bool bar);
