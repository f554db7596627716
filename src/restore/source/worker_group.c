#include "restore/source/worker_group.h"

struct worker_group worker_group_for_all(struct sink *sink, uint64_t entries)
{
	struct reading *reading = sink->reading;

	return (struct worker_group){
		.sink = sink,
		.entries.count = entries,
		.workers = sink->in_order ? 1 : reading->budget.workers,
		.first_worker = 1,
		.transfer = reading->budget.transfer,
		.cancel = &reading->cancel,
		.ledger = reading->ledger,
	};
}

bool worker_group_run(const struct worker_group *group, pool_work *work, void *context, struct error *error)
{
	struct pool *pool =
		pool_start(group->workers, group->first_worker, work, context, group->cancel, group->ledger);
	bool ok = pool_finish(pool, group->cancel, group->ledger, error);

	ledger_tap(group->ledger, STAGE_FILES);
	return ok;
}

void turns_init(struct turns *turns, struct cancel *cancel)
{
	*turns = (struct turns){ 0 };
	gate_init(&turns->gate, cancel);
}

void turns_destroy(struct turns *turns)
{
	gate_destroy(&turns->gate);
}

bool turns_begin(struct turns *turns, struct ledger *ledger, struct error *error)
{
	bool waited = false;

	gate_lock(&turns->gate);
	while (turns->taken && gate_wait(&turns->gate))
		waited = true;
	turns->taken = true;
	if (waited)
		ledger_adopt(ledger, &turns->ledger);
	gate_unlock(&turns->gate);
	return cancel_check(turns->gate.cancel, error);
}

void turns_end(struct turns *turns, const struct ledger *ledger)
{
	gate_lock(&turns->gate);
	turns->taken = false;
	turns->ledger = *ledger;
	gate_broadcast(&turns->gate);
	gate_unlock(&turns->gate);
}
