#include "cachepipe/command/task.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/sources/sources.h"

struct batch {
	struct caches *caches;
	void (*work)(const struct job *job, struct report *report);
	enum cache_turn turn;
	unsigned at_once;
};

struct cache *caches_add(struct caches *caches, const char *name, const struct job *job)
{
	struct cache *cache = array_add(caches);

	*cache = (struct cache){ .name = name, .job = *job };
	return cache;
}

/* The name and the monitor are set on this thread, and so pass to the threads of this job and no other. */
static void run_one(const struct batch *batch, struct cache *cache)
{
	struct summary summary;

	report_free(&cache->report);
	cache->job.progress = &cache->progress;
	cache->job.at_once = batch->at_once;
	thread_owner()->job = cache->name;
	summary_init(&summary);
	monitor_add(&summary.monitor);

	if (cache->trouble)
		cache->report = (struct report){ .result = REPORT_ERROR, .error = *cache->trouble };
	else
		batch->work(&cache->job, &cache->report);

	monitor_remove(&summary.monitor);
	cache->io = summary_take(&summary);
	summary_destroy(&summary);
	thread_owner()->job = NULL;
}

static bool is_due(const struct batch *batch, const struct cache *cache)
{
	return !cache->passed_over && cache->turn == batch->turn;
}

static bool run_share(void *context, size_t first, size_t end, struct error *error)
{
	const struct batch *batch = context;

	(void)error;
	for (size_t i = first; i < end; i++)
		if (is_due(batch, &batch->caches->items[i]))
			run_one(batch, &batch->caches->items[i]);
	return true;
}

/*
 * Registers every cache first: a restore may only move a source's time back once it knows all caches that
 * share that source. Each job will meet any error again itself.
 */
static void announce_all(const struct caches *caches)
{
	struct error ignored;

	for (size_t i = 0; i < caches->count; i++)
		if (!caches->items[i].passed_over)
			sources_announce(&caches->items[i].job, &ignored);
}

void caches_run(struct caches *caches, enum cache_turn turn,
		void (*work)(const struct job *job, struct report *report))
{
	struct batch batch = { .caches = caches, .work = work, .turn = turn };
	size_t wanted = 0;
	struct cancel never; /* Each job sees a cancellation for itself, and reports it. */
	struct error none;

	for (size_t i = 0; i < caches->count; i++)
		wanted += is_due(&batch, &caches->items[i]);
	if (wanted == 0)
		return;
	if (caches->count > 1)
		announce_all(caches);
	batch.at_once = budget_jobs_at_once(&caches->items[0].job, wanted);
	cancel_init(&never, NULL);
	thread_loop(caches->count, 1, batch.at_once, &never, run_share, &batch, &none);
	cancel_destroy(&never);
}

/* An exact hit without files is most likely what a failed job left, so the work is still to be done. */
static bool is_restored_whole(const struct cache *cache)
{
	const struct report *report = &cache->report;
	const struct report_sources *sources = &report->sources;

	if (report->result != REPORT_HIT || report->has_no_files || report->kept_existing)
		return false;

	/* The key names a commit, but a step before this one may have edited the checkout. */
	if (cache->name && sources->were_judged)
		return sources->unchanged == sources->count;
	return !cache->commit_is_unsure;
}

bool caches_prove_work_done(const struct caches *caches)
{
	bool is_proven = false;

	for (const struct cache *cache = caches->items; cache < caches->items + caches->count; cache++) {
		if (cache->role != CACHE_SPARES_WORK && !is_restored_whole(cache))
			return false;
		is_proven |= cache->role == CACHE_PROVES_WORK_DONE;
	}
	return is_proven && !caches->lack_one;
}

enum report_result caches_result(const struct caches *caches)
{
	size_t misses = 0;

	if (caches->count == 1 && !caches->items[0].name)
		return caches->items[0].report.result;
	if (caches_prove_work_done(caches))
		return REPORT_HIT;
	for (size_t i = 0; i < caches->count; i++) {
		if (caches->items[i].report.result == REPORT_ERROR)
			return REPORT_ERROR;
		misses += caches->items[i].report.result == REPORT_MISS;
	}
	return misses == caches->count ? REPORT_MISS : REPORT_FALLBACK;
}

bool caches_are_publishing(const struct caches *caches)
{
	for (size_t i = 0; i < caches->count; i++)
		if (caches->items[i].progress.publishing)
			return true;
	return false;
}

void caches_free(struct caches *caches)
{
	for (size_t i = 0; i < caches->count; i++) {
		report_free(&caches->items[i].report);
		free((void *)caches->items[i].job.restored_key);
	}
	free(caches->items);
	*caches = (struct caches){ 0 };
}
