#include "cachepipe/command/cache.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/sources/sources.h"

struct batch {
	struct caches *caches;
	void (*work)(const struct job *job, struct report *report);
	unsigned at_once;
};

struct cache *caches_add(struct caches *caches, const char *name, const struct job *job)
{
	if (!array_grow(caches))
		return NULL;

	struct cache *cache = &caches->items[caches->count++];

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

static bool run_share(void *context, size_t first, size_t end, struct error *error)
{
	const struct batch *batch = context;

	(void)error;
	for (size_t i = first; i < end; i++)
		if (!batch->caches->items[i].passed_over)
			run_one(batch, &batch->caches->items[i]);
	return true;
}

/* So that none puts times back before it knows of the others. Each job will meet any error again itself. */
static void announce_all(const struct caches *caches)
{
	struct error ignored;

	for (size_t i = 0; i < caches->count; i++)
		if (!caches->items[i].passed_over)
			sources_announce(&caches->items[i].job, &ignored);
}

void caches_run(struct caches *caches, void (*work)(const struct job *job, struct report *report))
{
	struct batch batch = { .caches = caches, .work = work };
	size_t wanted = 0;
	struct cancel never; /* Each job sees a cancellation for itself, and reports it. */
	struct error none;

	for (size_t i = 0; i < caches->count; i++)
		wanted += !caches->items[i].passed_over;
	if (wanted == 0)
		return;
	if (wanted > 1)
		announce_all(caches);
	batch.at_once = budget_jobs_at_once(&caches->items[0].job, wanted);
	cancel_init(&never, NULL);
	thread_loop(caches->count, 1, batch.at_once, &never, run_share, &batch, &none);
	cancel_destroy(&never);
}

enum report_result caches_result(const struct caches *caches)
{
	size_t hits = 0, misses = 0;

	for (size_t i = 0; i < caches->count; i++) {
		enum report_result result = caches->items[i].report.result;

		if (result == REPORT_ERROR)
			return REPORT_ERROR;
		hits += result == REPORT_HIT;
		misses += result == REPORT_MISS;
	}
	if (misses == caches->count)
		return REPORT_MISS;
	return hits == caches->count && !caches->lack_one ? REPORT_HIT : REPORT_FALLBACK;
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
