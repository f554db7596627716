#include "restore/source/frame_reader.h"

#include <stdlib.h>

#include "cachepipe/pipeline/pool.h"
#include "restore/source/unpacker.h"

struct frame_reader {
	const struct frame_reader_plan *plan;
	struct cancel *cancel;
	bool indexed;

	/* These belong to the worker whose turn it is. */
	struct inflow inflow;
	struct reader *reader;
	size_t next_record;
	uint64_t content_bytes;
	bool ended;

	struct gate gate; /* Guards the two below. */
	bool taken;
	struct ledger ledger; /* Of the last turn. */
};

bool frame_reader_wants(const struct unpack *unpack, const struct index_record *record)
{
	return !unpack->selection ||
	       selection_overlaps(unpack->selection, record->first_name, record->last_name);
}

/* The next frame from `*at` that is this lane's, or NULL. A later piece goes with its file's entry. */
static const struct index_record *next_wanted(const struct frame_reader_plan *plan, size_t *at)
{
	const struct index *index = &plan->unpack->index;

	while (*at + 1 < index->records.count) {
		const struct index_record *record = &index->records.items[(*at)++];
		uint64_t first = record->first_entry - (record->entries == 0),
			 end = record->first_entry + record->entries;

		if (first < plan->entries.first + plan->entries.count && end > plan->entries.first &&
		    frame_reader_wants(plan->unpack, record))
			return record;
	}
	return NULL;
}

static bool read_indexed(struct frame_reader *frame_reader, struct frame *frame, bool *got,
			 struct error *error)
{
	const struct index_record *record = next_wanted(frame_reader->plan, &frame_reader->next_record);

	*got = record;
	frame_reader->ended = !record;
	return record ? reader_indexed(frame_reader->reader, record, frame, error)
		      : reader_indexed_end(frame_reader->reader, error);
}

static bool read_forward(struct frame_reader *frame_reader, struct frame *frame, bool *got,
			 struct error *error)
{
	struct unpack *unpack = frame_reader->plan->unpack;

	if (!reader_next(frame_reader->reader, frame, error))
		return false;
	if (__builtin_add_overflow(frame_reader->content_bytes, frame->content_bytes,
				   &frame_reader->content_bytes))
		frame_reader->content_bytes = UINT64_MAX;
	*got = true;
	frame_reader->ended = frame->kind == FRAME_END;
	return budget_check_size(unpack->job, frame_reader->reader->entries, frame_reader->content_bytes,
				 error) &&
	       (!frame_reader->ended || reader_end(frame_reader->reader, &unpack->index, error));
}

/* A worker who fails keeps the turn, and the others wait for the cancellation that follows. */
static bool take_turn(struct frame_reader *frame_reader, struct frame *frame, bool *got,
		      struct ledger *ledger, struct error *error)
{
	bool waited = false;

	gate_lock(&frame_reader->gate);
	while (frame_reader->taken && gate_wait(&frame_reader->gate))
		waited = true;
	frame_reader->taken = true;
	if (waited)
		ledger_adopt(ledger, &frame_reader->ledger);
	gate_unlock(&frame_reader->gate);
	if (!cancel_check(frame_reader->cancel, error))
		return false;

	*got = false;
	frame_reader->inflow.ledger = ledger;
	if (!frame_reader->ended &&
	    !(frame_reader->indexed ? read_indexed : read_forward)(frame_reader, frame, got, error))
		return false;

	gate_lock(&frame_reader->gate);
	frame_reader->taken = false;
	frame_reader->ledger = *ledger;
	gate_broadcast(&frame_reader->gate);
	gate_unlock(&frame_reader->gate);
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct frame_reader *frame_reader = context;
	struct unpacker unpacker = {
		.unpack = frame_reader->plan->unpack,
		.entries = frame_reader->indexed ? frame_reader->plan->entries
						 : (struct split_range){ .count = UINT64_MAX },
		.cancel = frame_reader->cancel,
	};
	struct frame frame = { 0 };
	bool ok, got;

	while ((ok = take_turn(frame_reader, &frame, &got, ledger, error)) && got &&
	       (ok = unpacker_unpack(&unpacker, &frame, ledger, error)))
		;
	frame_free(&frame);
	unpacker_close(&unpacker);
	return ok;
}

static bool run(struct frame_reader *frame_reader, const struct download_range *ranges, size_t count,
		struct ledger *ledger, struct error *error)
{
	const struct frame_reader_plan *plan = frame_reader->plan;

	frame_reader->inflow = (struct inflow){ .unpack = plan->unpack, .ledger = ledger };
	frame_reader->reader->in = unpack_stream(&frame_reader->inflow);
	if (!unpack_open_inflow(&frame_reader->inflow, ranges, count, &plan->transfer, frame_reader->cancel,
				error))
		return false;
	gate_init(&frame_reader->gate, frame_reader->cancel);

	struct pool *pool = pool_start(plan->workers, plan->first_worker, work, frame_reader,
				       frame_reader->cancel, ledger);
	bool ok = pool_finish(pool, frame_reader->cancel, ledger, error);

	gate_destroy(&frame_reader->gate);
	ledger_tap(ledger, STAGE_FILES);
	frame_reader->inflow.ledger = ledger;
	unpack_close_inflow(&frame_reader->inflow);
	frame_reader->reader->in = (struct stream_in){ 0 };
	return ok;
}

bool frame_reader_run_forward(const struct frame_reader_plan *plan, struct reader *reader,
			      struct error *error)
{
	struct frame_reader frame_reader = { .plan = plan,
					     .cancel = &plan->unpack->cancel,
					     .reader = reader };
	const struct download_range rest = { reader->offset, DOWNLOAD_END };

	return run(&frame_reader, &rest, 1, &plan->unpack->report->ledger, error);
}

bool frame_reader_run_indexed(const struct frame_reader_plan *plan, struct cancel *cancel,
			      struct ledger *ledger, struct error *error)
{
	struct reader reader = { .frame_size = plan->unpack->header.frame_size };
	struct frame_reader frame_reader = {
		.plan = plan, .cancel = cancel, .indexed = true, .reader = &reader
	};
	struct download_range *ranges = calloc(plan->unpack->index.records.count, sizeof(*ranges));
	size_t count = 0, at = 0;

	if (!ranges)
		return fail_memory(error);
	for (const struct index_record *record; (record = next_wanted(plan, &at));) {
		if (count == 0 || ranges[count - 1].end != record->offset)
			ranges[count++].start = record->offset;
		ranges[count - 1].end = record->offset + record->size;
	}

	bool ok = count == 0 || run(&frame_reader, ranges, count, ledger, error);

	free(ranges);
	reader_free(&reader);
	return ok;
}
