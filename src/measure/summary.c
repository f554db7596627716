/*
 * A request is stamped before its thread gets the lock, so reports can arrive slightly out of order. A busy
 * stretch therefore runs from the earliest start to the latest end heard, and never back into the last one.
 */
#include "cachepipe/measure/summary.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"

static void started(struct monitor *monitor, const struct span *span)
{
	struct summary *summary = (struct summary *)monitor;

	if (span->event != SPAN_REQUEST)
		return;
	pthread_mutex_lock(&summary->lock);
	if (summary->in_flight++ == 0 || span->start < summary->busy_from)
		summary->busy_from =
			span->start > summary->counted_until ? span->start : summary->counted_until;
	if (summary->in_flight > summary->totals.peak)
		summary->totals.peak = summary->in_flight;
	pthread_mutex_unlock(&summary->lock);
}

static void count_request(struct summary *summary, const struct span *span)
{
	struct summary_totals *totals = &summary->totals;

	totals->requests++;
	totals->retries += span->attempt > 1;
	totals->errors += strcmp(span->status, "ok") != 0;
	if (span->purpose == SPAN_DATA) {
		totals->data_requests++;
		totals->requested_bytes += span->size;
		totals->transferred_bytes += span->bytes;
		totals->largest_transfer = most(totals->largest_transfer, span->bytes);
	}
	if (span->end > summary->busy_until)
		summary->busy_until = span->end;
	if (--summary->in_flight == 0) {
		totals->busy += summary->busy_until - summary->busy_from;
		summary->counted_until = summary->busy_until;
	}
}

static void finished(struct monitor *monitor, const struct span *span)
{
	struct summary *summary = (struct summary *)monitor;

	pthread_mutex_lock(&summary->lock);
	if (span->event == SPAN_REQUEST)
		count_request(summary, span);
	else
		summary->totals.operations++;
	pthread_mutex_unlock(&summary->lock);
}

void summary_init(struct summary *summary)
{
	*summary = (struct summary){ .monitor = { .started = started, .finished = finished },
				     .lock = PTHREAD_MUTEX_INITIALIZER };
}

void summary_destroy(struct summary *summary)
{
	pthread_mutex_destroy(&summary->lock);
}

struct summary_totals summary_take(struct summary *summary)
{
	pthread_mutex_lock(&summary->lock);

	struct summary_totals totals = summary->totals;

	summary->totals = (struct summary_totals){ 0 };
	pthread_mutex_unlock(&summary->lock);
	return totals;
}

uint64_t summary_bandwidth(const struct summary_totals *totals)
{
	if (totals->busy <= 0)
		return 0;
	return (uint64_t)((double)totals->transferred_bytes * (double)SECOND / (double)totals->busy);
}
