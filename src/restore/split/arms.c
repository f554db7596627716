#include "restore/split/arms.h"

#include <stdlib.h>

static bool run_arm(const struct split_part *part, struct error *error)
{
	return frame_reader_run_indexed(part->context, part->cancel, part->ledger, error);
}

/* The arms write into the same stages and add to the same counts, so their results are one already. */
static bool merge_arms(void *shared, void *first, void *second, struct error *error)
{
	const struct unpack *unpack = shared;

	(void)first;
	(void)second;
	return cancel_check(&unpack->cancel, error);
}

static bool predict_share(const struct unpack *unpack, double capacity, double *share, struct error *error)
{
	const struct index *index = &unpack->index;
	struct split_chunk *chunks = calloc(index->records.count, sizeof(*chunks));

	if (!chunks)
		return fail_memory(error);
	for (size_t i = 0; i < index->records.count; i++)
		chunks[i] = (struct split_chunk){ index->records.items[i].entries,
						  index->records.items[i].content_bytes };
	*share = split_balance(chunks, index->records.count, capacity);
	free(chunks);
	return true;
}

/* An arm that runs has at least one worker and one connection. */
static unsigned portion(unsigned total, double share)
{
	unsigned part = (unsigned)(total * share + 0.5);

	return total < 2 || part < 1 ? 1 : part < total ? part : total - 1;
}

static void divide(const struct frame_reader_plan *whole, const struct split_plan *plan, double capacity,
		   struct frame_reader_plan lanes[SPLIT_ARMS])
{
	for (size_t i = 0; i < SPLIT_ARMS; i++) {
		lanes[i] = *whole;
		lanes[i].entries = plan->ranges[i];
	}
	if (plan->ranges[0].count == 0 || plan->ranges[1].count == 0)
		return;
	lanes[0].workers = portion(whole->workers, capacity);
	lanes[1].workers -= whole->workers > 1 ? lanes[0].workers : 0;
	lanes[1].first_worker += lanes[0].workers;
	lanes[0].transfer.connections = portion(whole->transfer.connections, 0.5);
	lanes[1].transfer.connections -= whole->transfer.connections > 1 ? lanes[0].transfer.connections : 0;
	lanes[0].transfer.memory = lanes[1].transfer.memory = whole->transfer.memory / 2;
}

bool arms_run(const struct frame_reader_plan *whole, struct error *error)
{
	struct unpack *unpack = whole->unpack;
	const struct job *job = unpack->job;
	struct report *report = unpack->report;
	struct frame_reader_plan lanes[SPLIT_ARMS];
	struct split split = {
		.shared = unpack,
		.arms = { { .run = run_arm, .context = &lanes[0] },
			  { .run = run_arm, .context = &lanes[1] } },
		.merge = merge_arms,
	};
	struct split_timing timing;
	double share = job->split_share, capacity = share;

	if (job->split == JOB_SPLIT_AUTO) {
		capacity = whole->workers < 2 ? 0.5 : (double)portion(whole->workers, 0.5) / whole->workers;
		if (!predict_share(unpack, capacity, &share, error))
			return false;
	}
	if (!split_plan(&split.plan, unpack->index.stats.entries, share, job->split_granularity, error))
		return false;
	divide(whole, &split.plan, capacity, lanes);

	bool ok = split_run(&split, &unpack->cancel, &report->ledger, &timing, error);

	report->marshal_time = timing.marshal;
	report->arm_count = timing.arm_count;
	for (size_t i = 0; i < timing.arm_count; i++) {
		const struct split_arm_timing *arm = &timing.arms[i];

		report->arms[i] = (struct report_arm){ arm->range.first, arm->range.count,
						       lanes[arm->arm].workers, arm->elapsed };
	}
	return ok;
}
