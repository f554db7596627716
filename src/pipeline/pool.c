#include "cachepipe/pipeline/pool.h"

#include "cachepipe/base/memory.h"
#include "cachepipe/base/thread.h"

struct worker {
	struct thread thread;
	struct ledger ledger;
	struct pool *pool;
};

struct pool {
	pool_work *work;
	void *context;
	struct cancel *cancel;
	unsigned count;
	struct worker workers[];
};

static void run_worker(void *context)
{
	struct worker *worker = context;
	struct pool *pool = worker->pool;
	struct error error;

	if (!pool->work(pool->context, &worker->ledger, &error))
		cancel_raise(pool->cancel, &error);
}

struct pool *pool_start(unsigned count, unsigned first, pool_work *work, void *context, struct cancel *cancel,
			const struct ledger *ledger)
{
	struct pool *pool = memory_new(1, sizeof(*pool) + count * sizeof(struct worker));
	struct error error;
	bool ok = true;

	*pool = (struct pool){ .work = work, .context = context, .cancel = cancel };
	while (ok && pool->count < count) {
		struct worker *worker = &pool->workers[pool->count];

		worker->ledger = *ledger;
		worker->pool = pool;
		ok = thread_start(&worker->thread, "worker", first + pool->count++, run_worker, worker,
				  &error);
	}
	if (!ok)
		cancel_raise(cancel, &error);
	return pool;
}

bool pool_finish(struct pool *pool, const struct cancel *cancel, struct ledger *ledger, struct error *error)
{
	for (unsigned i = 0; pool && i < pool->count; i++) {
		thread_join(&pool->workers[i].thread);
		ledger_join(ledger, &pool->workers[i].ledger);
	}
	free(pool);
	return cancel_check(cancel, error);
}
