/*
 * Monitors, such as the summary and the trace, are told what a job does. A store reports each logical
 * operation, and each request that it makes for one, as a *span* with a start and a finish. The ledgers
 * report what each thread worked on. Neither knows which monitors listen.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/measure/ledger.h"

enum span_event {
	SPAN_OPERATION,
	SPAN_REQUEST,
};

enum span_purpose {
	SPAN_DATA,
	SPAN_METADATA,
};

struct span {
	enum span_event event;
	enum span_purpose purpose;
	uint64_t operation_id; /* A request has the id of its operation. */
	const char *job;       /* The cache that it is for, where a process handles several; or NULL. */
	const char *source;    /* The object or listing, without credentials or a signed query. */
	const char *backend;   /* The name of the driver, such as "file" or "s3". */
	const char *method;
	int64_t start, end; /* These are readings of `clock_now`. */
	uint64_t offset;
	uint64_t size;      /* Bytes asked for. */
	uint64_t bytes;     /* Bytes moved. */
	unsigned attempt;   /* The first attempt is 1. */
	const char *status; /* "ok" or the failure; set at the finish. */
};

/* Any hook may be NULL. Hooks run on the reporting thread, several at once. */
struct monitor {
	void (*started)(struct monitor *monitor, const struct span *span);
	void (*finished)(struct monitor *monitor, const struct span *span);
	void (*worked)(struct monitor *monitor, enum stage stage, int64_t start, int64_t end);
	struct monitor *next;
};

/*
 * A monitor hears the thread that adds it, and the threads which that thread starts afterwards. So a job's
 * own monitor hears only that job, while one added before the jobs began hears them all. The thread that
 * added it removes it, once those threads have ended.
 */
void monitor_add(struct monitor *monitor);
void monitor_remove(struct monitor *monitor);

/* Tells the monitors that a span starts. It sets `start` and `job`, and gives an operation its id. */
void monitor_start(struct span *span);

/* Tells the monitors that a span has finished. It sets `end` and `status`. */
void monitor_finish(struct span *span, const char *status);

/* Tells the monitors that the calling thread spent this time in a stage. */
void monitor_work(enum stage stage, int64_t start, int64_t end);
