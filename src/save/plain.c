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
	struct parallel_walk *parallel_walk;
	struct reorder *reorder;
	struct slot *slots;
	size_t window;
	struct writer writer;
	struct stats stats;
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
	batcher_clear_batch(batch);
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct pipeline *pipeline = context;
	struct packer packer;
	struct batch batch = { 0 };
	uint64_t number;
	bool ok = packer_open(&packer, pipeline->pack->job, pipeline->pack->saved_paths, error);

	while (ok &&
	       (ok = parallel_walk_next(pipeline->parallel_walk, &packer.reader, &batch, &number, error)) &&
	       number != PARALLEL_WALK_OVER)
		ok = pack_batch(pipeline, &packer, &batch, number, ledger, error) &&
		     cancel_check(pipeline->pack->cancel, error);
	batcher_free_batch(&batch);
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
	struct stats *stats = &pipeline->stats;

	for (size_t i = 0; i < batch->nodes.count && batch->kind != FRAME_NEXT_PIECE; i++) {
		const struct node *node = &batch->nodes.items[i];

		if (!node->gone && !stats_add(stats, node->saved_path->name, &node->entry))
			return fail_memory(error);
	}
	job->progress->entries = stats->entries;
	job->progress->content_bytes = stats->content_bytes;
	return budget_check_size(job, stats->entries, stats->content_bytes, error);
}

/* Parts are all of one size and limited in number, so a huge archive must start again with larger ones. */
static bool check_room(struct pack *pack, uint64_t size, struct error *error)
{
	uint64_t capacity = upload_capacity(pack->upload);

	if (pack->size_bound > 0 || size < capacity / MEASURE_AT)
		return true;
	if (!parallel_walk_bound(pack->saved_paths, &pack->size_bound, error))
		return false;
	ledger_tap(&pack->report->ledger, STAGE_FILES);
	return pack->size_bound <= capacity ||
	       fail(error, ERROR_REUPLOAD, "the archive is too large for the upload's parts");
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
		    !(check_room(pack, pipeline->writer.offset + frame->packed_size, error) &&
		      writer_frame(&pipeline->writer, frame, error)))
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

	if (!writer_header(&pipeline->writer, pack->header, error) || !upload_frames(pipeline, error))
		cancel_raise(pack->cancel, error);
	if (!pool_finish(pool, pack->cancel, &report->ledger, error))
		return false;
	if (!stats_finish(&pipeline->stats))
		return fail_memory(error);
	ledger_tap(&report->ledger, STAGE_FILES);
	if (!writer_end(&pipeline->writer, &pipeline->stats, error))
		return false;
	report->entries = pipeline->stats.entries;
	report->files = pipeline->stats.files;
	report->content_bytes = pipeline->stats.content_bytes;
	report->median_file_size = pipeline->stats.median_file_size;
	report->archive_bytes = pipeline->writer.offset;
	return true;
}

bool pack_run(struct pack *pack, struct error *error)
{
	const struct budget *budget = pack->budget;
	struct pipeline pipeline = {
		.pack = pack,
		.window = budget->workers + budget->spare_frames,
		.writer.out = { upload, pack },
	};

	pack->job->progress->archive_bytes = 0;
	pipeline.slots = calloc(pipeline.window, sizeof(*pipeline.slots));

	bool ok = (pipeline.slots || fail_memory(error)) &&
		  (pipeline.reorder = reorder_new(pipeline.window, pack->cancel, error)) &&
		  (pipeline.parallel_walk = parallel_walk_new(pack->saved_paths, pack->job->frame_size,
							      budget->workers, pack->cancel, error)) &&
		  run(&pipeline, error);

	for (size_t i = 0; pipeline.slots && i < pipeline.window; i++) {
		frame_free(&pipeline.slots[i].frame);
		batcher_free_batch(&pipeline.slots[i].batch);
	}
	free(pipeline.slots);
	parallel_walk_free(pipeline.parallel_walk);
	reorder_free(pipeline.reorder);
	writer_free(&pipeline.writer);
	stats_free(&pipeline.stats);
	return ok;
}
