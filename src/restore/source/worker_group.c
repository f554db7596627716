#include "restore/source/crew.h"

struct crew crew_for_all(struct sink *sink, uint64_t entries)
{
	struct reading *reading = sink->reading;

	return (struct crew){
		.sink = sink,
		.entries.count = entries,
		.workers = sink->in_order ? 1 : reading->budget.workers,
		.first_worker = 1,
		.transfer = reading->budget.transfer,
		.cancel = &reading->cancel,
		.ledger = reading->ledger,
	};
}

bool crew_run(const struct crew *crew, pool_work *work, void *context, struct error *error)
{
	struct pool *pool =
		pool_start(crew->workers, crew->first_worker, work, context, crew->cancel, crew->ledger);
	bool ok = pool_finish(pool, crew->cancel, crew->ledger, error);

	ledger_tap(crew->ledger, STAGE_FILES);
	return ok;
}
