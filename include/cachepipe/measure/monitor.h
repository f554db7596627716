/*
 * Observation. Store code reports each logical operation, and each physical request under it, at its start
 * and at its finish; taps report what each thread did. Neither knows who listens.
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
	uint64_t operation_id; /* A request carries its operation's. */
	const char *job;       /* The cache that it is for, where a process handles several; or NULL. */
	const char *source;    /* The object or listing, without credentials or a signed query. */
	const char *backend;   /* The name of the driver, such as "file" or "s3". */
	const char *method;
	int64_t start, end; /* By `clock_now`. */
	uint64_t offset;
	uint64_t size;      /* Bytes asked for. */
	uint64_t bytes;     /* Bytes moved. */
	unsigned attempt;   /* From 1. */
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
 * A monitor hears the thread that adds it, and the threads which that one starts afterwards. So a job's own
 * monitor hears only that job, while one added before the jobs began hears them all. The thread that added
 * it removes it, once those threads have ended.
 */
void monitor_add(struct monitor *monitor);
void monitor_remove(struct monitor *monitor);

/* Stamps `start` and `job`, and gives an operation its id. */
void monitor_start(struct span *span);

/* Stamps `end` and `status`. */
void monitor_finish(struct span *span, const char *status);

void monitor_work(enum stage stage, int64_t start, int64_t end);
