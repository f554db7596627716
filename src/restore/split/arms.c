#include "restore/split/arms.h"

struct arm {
	struct worker_group group;
	arms_deliver *deliver;
};

static bool run_arm(const struct split_part *part, struct error *error)
{
	struct arm *arm = part->context;

	arm->group.cancel = part->cancel;
	arm->group.ledger = part->ledger;
	return arm->deliver(&arm->group, error);
}

/* The arms feed the same sink and add to the same counts, so their results are one already. */
static bool merge_arms(void *shared, void *first, void *second, struct error *error)
{
	const struct reading *reading = shared;

	(void)first;
	(void)second;
	return cancel_check(&reading->cancel, error);
}

/* An arm that runs has at least one worker and one connection. */
static unsigned portion(unsigned total, double share)
{
	unsigned part = (unsigned)(total * share + 0.5);

	return total < 2 || part < 1 ? 1 : part < total ? part : total - 1;
}

/* The two worker groups start as copies of the whole. `capacity` is the first one's share of the workers. */
static void divide(struct worker_group *first, struct worker_group *second, const struct split_plan *plan,
		   double capacity)
{
	const struct worker_group whole = *first;

	first->entries = plan->ranges[0];
	second->entries = plan->ranges[1];
	if (first->entries.count == 0 || second->entries.count == 0)
		return;
	first->workers = portion(whole.workers, capacity);
	second->workers -= whole.workers > 1 ? first->workers : 0;
	second->first_worker += first->workers;
	first->transfer.connections = portion(whole.transfer.connections, 0.5);
	second->transfer.connections -= whole.transfer.connections > 1 ? first->transfer.connections : 0;
	first->transfer.memory = second->transfer.memory = whole.transfer.memory / 2;
}

static struct report_split describe(const struct split_timing *timing, const struct arm arms[SPLIT_ARMS])
{
	struct report_split split = { .marshal_time = timing->marshal, .arm_count = timing->arm_count };

	for (size_t i = 0; i < timing->arm_count; i++) {
		const struct split_arm_timing *ran = &timing->arms[i];

		split.arms[i] = (struct report_arm){ ran->range.first, ran->range.count,
						     arms[ran->arm].group.workers, ran->elapsed };
	}
	return split;
}

bool arms_run(const struct worker_group *whole, arms_deliver *deliver, const struct split_chunk *costs,
	      size_t cost_count, struct error *error)
{
	struct reading *reading = whole->sink->reading;
	const struct restore_request *request = reading->request;
	struct arm arms[SPLIT_ARMS] = { { *whole, deliver }, { *whole, deliver } };
	struct split split = {
		.shared = reading,
		.arms = { { .run = run_arm, .context = &arms[0] }, { .run = run_arm, .context = &arms[1] } },
		.merge = merge_arms,
	};
	struct split_timing timing;
	double share = request->split_share, capacity = share;

	if (request->split == RESTORE_SPLIT_AUTO) {
		capacity = whole->workers < 2 ? 0.5 : (double)portion(whole->workers, 0.5) / whole->workers;
		share = split_balance(costs, cost_count, capacity);
	}
	if (!split_plan(&split.plan, whole->entries.count, share, request->split_granularity, error))
		return false;
	divide(&arms[0].group, &arms[1].group, &split.plan, capacity);

	bool ok = split_run(&split, whole->cancel, whole->ledger, &timing, error);

	reading->split = describe(&timing, arms);
	return ok;
}
