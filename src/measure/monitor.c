#include "cachepipe/measure/monitor.h"

#include <stdatomic.h>
#include <stddef.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"

static _Atomic uint64_t operations;

void monitor_add(struct monitor *monitor)
{
	struct thread_owner *owner = thread_owner();

	monitor->next = owner->monitors;
	owner->monitors = monitor;
}

void monitor_remove(struct monitor *monitor)
{
	for (struct monitor **link = &thread_owner()->monitors; *link; link = &(*link)->next) {
		if (*link == monitor) {
			*link = monitor->next;
			return;
		}
	}
}

void monitor_start(struct span *span)
{
	struct monitor *monitors = thread_owner()->monitors;

	if (!monitors)
		return;
	if (span->event == SPAN_OPERATION)
		span->operation_id = atomic_fetch_add(&operations, 1) + 1;
	span->job = thread_owner()->job;
	span->start = clock_now();
	for (struct monitor *monitor = monitors; monitor; monitor = monitor->next)
		if (monitor->started)
			monitor->started(monitor, span);
}

void monitor_finish(struct span *span, const char *status)
{
	struct monitor *monitors = thread_owner()->monitors;

	if (!monitors)
		return;
	span->end = clock_now();
	span->status = status;
	for (struct monitor *monitor = monitors; monitor; monitor = monitor->next)
		if (monitor->finished)
			monitor->finished(monitor, span);
}

void monitor_work(enum stage stage, int64_t start, int64_t end)
{
	for (struct monitor *monitor = thread_owner()->monitors; monitor; monitor = monitor->next)
		if (monitor->worked)
			monitor->worked(monitor, stage, start, end);
}
