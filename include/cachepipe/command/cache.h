/* The caches that one command saves or restores, in turn or at once. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"
#include "cachepipe/measure/summary.h"

/* All that belongs to one cache. The stores, the cancellation and the budget are shared with the others. */
struct cache {
	const char *name; /* NULL for the one that a command line names by its key. */
	struct job job;   /* Borrows whatever it points to. */
	struct job_progress progress;
	const struct error *trouble; /* Unless NULL, why it cannot be used: `caches_run` only reports that. */
	bool missed_key;             /* This job's restore did not find the key. */
	bool passed_over;            /* `caches_run` leaves it out. */

	/* Of the last `caches_run`. */
	struct report report;
	struct summary_totals io;
};

struct caches {
	struct cache *items;
	size_t count;
	size_t capacity;
	bool lack_one; /* The project has another, which this job cannot use; so they are never all a hit. */
};

/* The new cache, which stays in place until the next is added; or NULL if out of memory. */
struct cache *caches_add(struct caches *caches, const char *name, const struct job *job);

/*
 * Calls `work`, such as `save` or `restore`, for each cache: as many at once as the budget feeds. One that
 * fails does not stop the others.
 */
void caches_run(struct caches *caches, void (*work)(const struct job *job, struct report *report));

/*
 * After a restore, one result for all: a hit only if each was one, an error if any was, a miss if each was,
 * and otherwise a fallback.
 */
enum report_result caches_result(const struct caches *caches);

/* Whether a restore is changing a destination just now. Any thread may ask. */
bool caches_are_publishing(const struct caches *caches);

void caches_free(struct caches *caches);
