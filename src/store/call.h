/*
 * One thread's part in one operation on a store: who hears of it, and whether to try again. A driver makes a
 * single attempt, and its caller repeats it:
 *
 *	do
 *		result = driver->stat(&call, object);
 *	while (result == STORE_FAILED && call_retry(&call));
 */
#pragma once

#include "cachepipe/measure/monitor.h"
#include "cachepipe/store/store.h"
#include "store/naming.h"

/* What was asked of the store. Threads share it, and only read it. */
struct operation {
	struct store *store;
	struct object_name name; /* Empty for the store itself, and in a store of one object. */
	char *source;            /* The store's name and the object's together, fit for messages. */
	struct span span;
};

/* With `key` NULL, the operation is on the store itself. */
bool operation_start(struct operation *operation, struct store *store, const char *key, const char *method,
		     enum span_purpose purpose, struct error *error);

/* `failure` is NULL after a success, or a miss. */
void operation_finish(struct operation *operation, const struct error *failure);

enum call_advice {
	CALL_GIVE_UP,
	CALL_AGAIN_LATER, /* The fault may pass. */
	CALL_AGAIN_NOW,   /* The cause is mended: a region, the clock, credentials. Not counted as a retry. */
};

struct call {
	const struct operation *operation;
	struct cancel *cancel;
	struct error *error;
	int64_t deadline; /* By `clock_now`, for all attempts together; or 0. */

	struct buffer *tail; /* Where a stat appends the object's last `tail_size` bytes; or NULL. */
	size_t tail_size;

	/* Set by the attempt that failed. */
	enum call_advice advice;
	int64_t retry_after;

	unsigned repeats; /* The attempts before this one. */
	unsigned retries, corrections;
};

/* After a failed attempt: waits and returns true if another is due. Otherwise the error is final. */
bool call_retry(struct call *call);

/* The wait before retry number `retry`, from 1: doubling, and between half and all of that by `chance`. */
int64_t call_backoff(unsigned retry, uint32_t chance);

/* Reports the start of a physical request. `monitor_finish` reports its end. */
void call_start_request(const struct call *call, struct span *span, const char *method,
			enum span_purpose purpose, uint64_t offset, uint64_t size);
