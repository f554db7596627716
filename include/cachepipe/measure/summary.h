/* The monitor that adds up what the store did. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "cachepipe/measure/monitor.h"

struct summary_totals {
	int64_t busy; /* The time in which at least one request was in flight. */
	uint64_t operations;
	uint64_t requests;
	uint64_t data_requests; /* Those that carry the archive; only they count towards the bytes. */
	uint64_t requested_bytes;
	uint64_t transferred_bytes;
	uint64_t largest_transfer; /* The most bytes that one request moved. */
	uint64_t retries;          /* Requests that repeated an earlier one. */
	uint64_t errors;           /* Requests that failed. */
	unsigned peak;             /* The most requests in flight at once. */
};

struct summary {
	struct monitor monitor;
	pthread_mutex_t lock; /* Guards the rest. */
	struct summary_totals totals;
	unsigned in_flight;
	int64_t busy_from, busy_until; /* The stretch that is not in `totals` yet. */
	int64_t counted_until;
};

/* Pass `&summary->monitor` to `monitor_add` afterwards. */
void summary_init(struct summary *summary);
void summary_destroy(struct summary *summary);

/* Returns the totals since the last call. No request may be in flight. */
struct summary_totals summary_take(struct summary *summary);

/* Returns the bytes moved per second of busy time, which is the store's speed and not the job's. */
uint64_t summary_bandwidth(const struct summary_totals *totals);
