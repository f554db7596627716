/* The caches that one command saves or restores, in turn or at once. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"
#include "cachepipe/measure/summary.h"

/* What an exact hit of a cache says about the command. */
enum cache_role {
	CACHE_PROVES_WORK_DONE, /* The command need not run, if the other caches agree. */
	CACHE_IS_NEEDED,        /* That says nothing, but without the hit the command must run. */
	CACHE_SPARES_WORK,      /* The cache only makes the command faster. */
};

/* Caches move at once, but for those that have to follow others. */
enum cache_turn {
	CACHE_TURN_FIRST,
	CACHE_TURN_SECOND,
	CACHE_TURN_COUNT,
};

/* What is kept of a report once the next has replaced it. */
struct cache_outcome {
	bool was_tried;
	enum report_result result;
	uint64_t bytes;
	int64_t elapsed;
};

/* All that belongs to one cache. The stores, the cancellation and the budget are shared with the others. */
struct cache {
	const char *name; /* NULL for the one that a command line names by its key. */
	struct job job;   /* Borrows whatever it points to. */
	struct job_progress progress;
	enum cache_role role;
	bool commit_is_unsure; /* Its key should name the commit, but git could not say which that is. */
	enum cache_turn turn;
	const struct error *trouble; /* Unless NULL, why it cannot be used: `caches_run` only reports that. */
	bool passed_over;            /* `caches_run` leaves it out. */

	/* Of the last `caches_run`. */
	struct report report;
	struct summary_totals io;

	struct cache_outcome restore, save;
};

struct caches {
	struct cache *items;
	size_t count;
	size_t capacity;
	bool lack_one; /* The project needs another, which this job cannot use, so the command must run. */
};

/* The new cache, which stays in place until the next is added. */
struct cache *caches_add(struct caches *caches, const char *name, const struct job *job);

/*
 * Calls `work`, such as `save` or `restore`, for each cache whose turn it is: as many at once as the budget
 * feeds. One that fails does not stop the others.
 */
void caches_run(struct caches *caches, enum cache_turn turn,
		void (*work)(const struct job *job, struct report *report));

/* After a restore: whether all that the command would make is there, so that it need not run. */
bool caches_prove_work_done(const struct caches *caches);

/*
 * After a restore, one result for all. Named caches are a hit only if they prove the work done. Otherwise
 * they are an error if any was, a miss if each was, and else a fallback.
 */
enum report_result caches_result(const struct caches *caches);

/* Whether a restore is changing a destination just now. Any thread may ask. */
bool caches_are_publishing(const struct caches *caches);

void caches_free(struct caches *caches);
