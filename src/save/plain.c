#include "save/plain.h"

#include <stdlib.h>

#include "cachepipe/archive/writer.h"
#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/packer.h"
#include "save/parallel_walk.h"

/* The tree is measured once this share of the upload's capacity is used: 5 GiB with the usual parts. */
#define MEASURE_AT 16

struct slot {
	struct frame frame;
	struct batch batch;
};

struct pipeline {
	struct pack *pack;
	struct feed *feed;
	struct reorder *reorder;
	struct slot *slots;
	size_t window;
	struct emit emit;
	struct census census;
};

static bool pack_batch(struct pipeline *pipeline, struct packer *packer, struct batch *batch, uint64_t number,
		       struct ledger *ledger, struct error *error)
{
	struct slot *slot = &pipeline->slots[number % pipeline->window];

	if (!packer_read(packer, batch, error))
		return false;
	ledger_tap(ledger, STAGE_FILES);
	if (!reorder_reserve(pipeline->reorder, number, ledger))
		return cancel_check(pipeline->pack->cancel, error);
	if (!packer_compress(packer, batch, &slot->frame, error))
		return false;
	ledger_tap(ledger, STAGE_CODEC);

	const struct batch counted = slot->batch;

	slot->batch = *batch;
	*batch = counted;
	reorder_fill(pipeline->reorder, number, ledger);
	cutter_clear_batch(batch);
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct pipeline *pipeline = context;
	struct packer packer;
	struct batch batch = { 0 };
	uint64_t number;
	bool ok = packer_open(&packer, pipeline->pack->job, pipeline->pack->sources, error);

	while (ok && (ok = feed_next(pipeline->feed, &packer.reader, &batch, &number, error)) &&
	       number != FEED_OVER)
		ok = pack_batch(pipeline, &packer, &batch, number, ledger, error) &&
		     cancel_check(pipeline->pack->cancel, error);
	cutter_free_batch(&batch);
	packer_close(&packer);
	return ok;
}

static bool upload(void *context, const void *data, size_t size, struct error *error)
{
	struct pack *pack = context;

	pack->job->progress->archive_bytes += size;
	return upload_write(pack->upload, data, size, &pack->report->ledger, error);
}

static bool count(struct pipeline *pipeline, const struct batch *batch, struct error *error)
{
	const struct job *job = pipeline->pack->job;
	struct census *census = &pipeline->census;

	for (size_t i = 0; i < batch->nodes.count && batch->kind != FRAME_NEXT_PIECE; i++) {
		const struct node *node = &batch->nodes.items[i];

		if (!node->gone && !census_add(census, node->source->name, &node->entry))
			return fail_memory(error);
	}
	job->progress->entries = census->entries;
	job->progress->content_bytes = census->content_bytes;
	return budget_check_size(job, census->entries, census->content_bytes, error);
}

/* Parts are all of one size and limited in number, so a huge archive must start again with larger ones. */
static bool check_room(struct pack *pack, uint64_t size, struct error *error)
{
	uint64_t capacity = upload_capacity(pack->upload);

	if (pack->size_bound > 0 || size < capacity / MEASURE_AT)
		return true;
	if (!feed_bound(pack->sources, &pack->size_bound, error))
		return false;
	ledger_tap(&pack->report->ledger, STAGE_FILES);
	return pack->size_bound <= capacity ||
	       fail(error, ERROR_RETRY, "the archive is too large for the upload's parts");
}

static bool upload_frames(struct pipeline *pipeline, struct error *error)
{
	struct pack *pack = pipeline->pack;
	struct ledger *ledger = &pack->report->ledger;

	for (uint64_t number = 0; reorder_take(pipeline->reorder, ledger); number++) {
		struct slot *slot = &pipeline->slots[number % pipeline->window];
		struct frame *frame = &slot->frame;

		if (frame->kind == FRAME_END)
			return true;
		if (!count(pipeline, &slot->batch, error))
			return false;
		ledger_tap(ledger, STAGE_FILES);
		if ((frame->entries > 0 || frame->kind == FRAME_NEXT_PIECE) &&
		    !(check_room(pack, pipeline->emit.offset + frame->packed_size, error) &&
		      emit_frame(&pipeline->emit, frame, error)))
			return false;
		reorder_release(pipeline->reorder, ledger);
	}
	return cancel_check(pack->cancel, error);
}

static bool run(struct pipeline *pipeline, struct error *error)
{
	struct pack *pack = pipeline->pack;
	struct report *report = pack->report;
	struct pool *pool =
		pool_start(pack->budget->workers, 1, work, pipeline, pack->cancel, &report->ledger);

	if (!emit_header(&pipeline->emit, pack->header, error) || !upload_frames(pipeline, error))
		cancel_raise(pack->cancel, error);
	if (!pool_finish(pool, pack->cancel, &report->ledger, error))
		return false;
	if (!census_finish(&pipeline->census))
		return fail_memory(error);
	ledger_tap(&report->ledger, STAGE_FILES);
	if (!emit_end(&pipeline->emit, &pipeline->census, error))
		return false;
	report->entries = pipeline->census.entries;
	report->files = pipeline->census.files;
	report->content_bytes = pipeline->census.content_bytes;
	report->median_file_size = pipeline->census.median_file_size;
	report->archive_bytes = pipeline->emit.offset;
	return true;
}

bool pack_run(struct pack *pack, struct error *error)
{
	const struct budget *budget = pack->budget;
	struct pipeline pipeline = {
		.pack = pack,
		.window = budget->workers + budget->spare_frames,
		.emit.out = { upload, pack },
	};

	pack->job->progress->archive_bytes = 0;
	pipeline.slots = calloc(pipeline.window, sizeof(*pipeline.slots));

	bool ok = (pipeline.slots || fail_memory(error)) &&
		  (pipeline.reorder = reorder_new(pipeline.window, pack->cancel, error)) &&
		  (pipeline.feed = feed_new(pack->sources, pack->job->frame_size, budget->workers,
					    pack->cancel, error)) &&
		  run(&pipeline, error);

	for (size_t i = 0; pipeline.slots && i < pipeline.window; i++) {
		frame_free(&pipeline.slots[i].frame);
		cutter_free_batch(&pipeline.slots[i].batch);
	}
	free(pipeline.slots);
	feed_free(pipeline.feed);
	reorder_free(pipeline.reorder);
	emit_free(&pipeline.emit);
	census_free(&pipeline.census);
	return ok;
}
