#include "restore/frame_reader.h"

#include <stdlib.h>

#include "cachepipe/pipeline/pool.h"
#include "restore/unpacker.h"

struct lane {
	const struct lane_plan *plan;
	struct cancel *cancel;
	bool indexed;

	/* These belong to the worker whose turn it is. */
	struct inflow inflow;
	struct scan *scan;
	size_t next_record;
	uint64_t content_bytes;
	bool ended;

	struct gate gate; /* Guards the two below. */
	bool taken;
	struct ledger ledger; /* Of the last turn. */
};

bool lane_wants(const struct unpack *unpack, const struct index_record *record)
{
	return !unpack->selection ||
	       selection_overlaps(unpack->selection, record->first_name, record->last_name);
}

/* The next frame from `*at` that is this lane's, or NULL. A later piece goes with its file's entry. */
static const struct index_record *next_wanted(const struct lane_plan *plan, size_t *at)
{
	const struct index *index = &plan->unpack->index;

	while (*at + 1 < index->records.count) {
		const struct index_record *record = &index->records.items[(*at)++];
		uint64_t first = record->first_entry - (record->entries == 0),
			 end = record->first_entry + record->entries;

		if (first < plan->entries.first + plan->entries.count && end > plan->entries.first &&
		    lane_wants(plan->unpack, record))
			return record;
	}
	return NULL;
}

static bool read_indexed(struct lane *lane, struct frame *frame, bool *got, struct error *error)
{
	const struct index_record *record = next_wanted(lane->plan, &lane->next_record);

	*got = record;
	lane->ended = !record;
	return record ? scan_indexed(lane->scan, record, frame, error) : scan_indexed_end(lane->scan, error);
}

static bool read_forward(struct lane *lane, struct frame *frame, bool *got, struct error *error)
{
	struct unpack *unpack = lane->plan->unpack;

	if (!scan_next(lane->scan, frame, error))
		return false;
	if (__builtin_add_overflow(lane->content_bytes, frame->content_bytes, &lane->content_bytes))
		lane->content_bytes = UINT64_MAX;
	*got = true;
	lane->ended = frame->kind == FRAME_END;
	return budget_check_size(unpack->job, lane->scan->entries, lane->content_bytes, error) &&
	       (!lane->ended || scan_end(lane->scan, &unpack->index, error));
}

/* A worker who fails keeps the turn, and the others wait for the cancellation that follows. */
static bool take_turn(struct lane *lane, struct frame *frame, bool *got, struct ledger *ledger,
		      struct error *error)
{
	bool waited = false;

	gate_lock(&lane->gate);
	while (lane->taken && gate_wait(&lane->gate))
		waited = true;
	lane->taken = true;
	if (waited)
		ledger_adopt(ledger, &lane->ledger);
	gate_unlock(&lane->gate);
	if (!cancel_check(lane->cancel, error))
		return false;

	*got = false;
	lane->inflow.ledger = ledger;
	if (!lane->ended && !(lane->indexed ? read_indexed : read_forward)(lane, frame, got, error))
		return false;

	gate_lock(&lane->gate);
	lane->taken = false;
	lane->ledger = *ledger;
	gate_broadcast(&lane->gate);
	gate_unlock(&lane->gate);
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct lane *lane = context;
	struct unpacker unpacker = {
		.unpack = lane->plan->unpack,
		.entries = lane->indexed ? lane->plan->entries : (struct split_range){ .count = UINT64_MAX },
		.cancel = lane->cancel,
	};
	struct frame frame = { 0 };
	bool ok, got;

	while ((ok = take_turn(lane, &frame, &got, ledger, error)) && got &&
	       (ok = unpacker_unpack(&unpacker, &frame, ledger, error)))
		;
	frame_free(&frame);
	unpacker_close(&unpacker);
	return ok;
}

static bool run(struct lane *lane, const struct download_range *ranges, size_t count, struct ledger *ledger,
		struct error *error)
{
	const struct lane_plan *plan = lane->plan;

	lane->inflow = (struct inflow){ .unpack = plan->unpack, .ledger = ledger };
	lane->scan->in = unpack_stream(&lane->inflow);
	if (!unpack_open_inflow(&lane->inflow, ranges, count, &plan->transfer, lane->cancel, error))
		return false;
	gate_init(&lane->gate, lane->cancel);

	struct pool *pool = pool_start(plan->workers, plan->first_worker, work, lane, lane->cancel, ledger);
	bool ok = pool_finish(pool, lane->cancel, ledger, error);

	gate_destroy(&lane->gate);
	ledger_tap(ledger, STAGE_FILES);
	lane->inflow.ledger = ledger;
	unpack_close_inflow(&lane->inflow);
	lane->scan->in = (struct stream_in){ 0 };
	return ok;
}

bool lane_run_forward(const struct lane_plan *plan, struct scan *scan, struct error *error)
{
	struct lane lane = { .plan = plan, .cancel = &plan->unpack->cancel, .scan = scan };
	const struct download_range rest = { scan->offset, DOWNLOAD_END };

	return run(&lane, &rest, 1, &plan->unpack->report->ledger, error);
}

bool lane_run_indexed(const struct lane_plan *plan, struct cancel *cancel, struct ledger *ledger,
		      struct error *error)
{
	struct scan scan = { .frame_size = plan->unpack->header.frame_size };
	struct lane lane = { .plan = plan, .cancel = cancel, .indexed = true, .scan = &scan };
	struct download_range *ranges = calloc(plan->unpack->index.records.count, sizeof(*ranges));
	size_t count = 0, at = 0;

	if (!ranges)
		return fail_memory(error);
	for (const struct index_record *record; (record = next_wanted(plan, &at));) {
		if (count == 0 || ranges[count - 1].end != record->offset)
			ranges[count++].start = record->offset;
		ranges[count - 1].end = record->offset + record->size;
	}

	bool ok = count == 0 || run(&lane, ranges, count, ledger, error);

	free(ranges);
	scan_free(&scan);
	return ok;
}
