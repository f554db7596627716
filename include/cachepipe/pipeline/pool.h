/* A set of workers that run one function, each with a ledger of its own. */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/measure/ledger.h"

struct pool;

/* Each worker calls this once, and ends when it returns. If it fails, its error cancels the job. */
typedef bool pool_work(void *context, struct ledger *ledger, struct error *error);

/*
 * Starts `count` workers, numbered from `first` in traces, each with a copy of `ledger`. A failure to start
 * cancels the job too, so the caller has only `pool_finish` to check.
 */
struct pool *pool_start(unsigned count, unsigned first, pool_work *work, void *context, struct cancel *cancel,
			const struct ledger *ledger);

/*
 * Waits for the workers and frees the pool. The caller adopts the last finisher's ledger, if that came after
 * its own last tap. Fails with the job's first error.
 */
bool pool_finish(struct pool *pool, const struct cancel *cancel, struct ledger *ledger, struct error *error);
