#include "save/plain.h"

#include <stdlib.h>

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
	struct saving *saving;
	struct parallel_walk *parallel_walk;
	struct reorder *reorder;
	struct slot *slots;
	size_t window;
	struct archive_upload archive;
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
		return cancel_check(&pipeline->saving->cancel, error);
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
	bool ok = packer_open(&packer, &pipeline->saving->effort, &pipeline->saving->saved_paths, error);

	while (ok &&
	       (ok = parallel_walk_next(pipeline->parallel_walk, &packer.reader, &batch, &number, error)) &&
	       number != PARALLEL_WALK_OVER)
		ok = pack_batch(pipeline, &packer, &batch, number, ledger, error) &&
		     cancel_check(&pipeline->saving->cancel, error);
	batcher_free_batch(&batch);
	packer_close(&packer);
	return ok;
}

static bool count(struct pipeline *pipeline, const struct batch *batch, struct error *error)
{
	for (size_t i = 0; i < batch->nodes.count && batch->kind != FRAME_NEXT_PIECE; i++) {
		const struct node *node = &batch->nodes.items[i];

		if (!node->gone && !saving_count(pipeline->saving, &pipeline->stats, node, error))
			return false;
	}
	return true;
}

/* Parts are all of one size and limited in number, so a huge archive must start again with larger ones. */
static bool check_room(const struct archive_upload *archive, const struct frame *frame, struct error *error)
{
	struct saving *saving = archive->saving;
	uint64_t capacity = upload_capacity(archive->upload);

	if (saving->size_bound > 0 || archive->writer.offset + frame->packed_size < capacity / MEASURE_AT)
		return true;
	if (!parallel_walk_bound(&saving->saved_paths, &saving->size_bound, error))
		return false;
	ledger_tap(&saving->report->ledger, STAGE_FILES);
	return saving->size_bound <= capacity ||
	       fail(error, ERROR_REUPLOAD, "the archive is too large for the upload's parts");
}

static bool upload_frame(struct archive_upload *archive, struct frame *frame, struct error *error)
{
	bool all_vanished = frame->entries == 0 && frame->kind != FRAME_NEXT_PIECE;

	if (all_vanished)
		return true;
	if (!check_room(archive, frame, error) || !writer_frame(&archive->writer, frame, error))
		return false;
	effort_review(&archive->saving->effort, frame, archive->upload, &archive->saving->report->ledger);
	return true;
}

static bool upload_frames(struct pipeline *pipeline, struct error *error)
{
	struct ledger *ledger = &pipeline->saving->report->ledger;

	for (uint64_t number = 0; reorder_take(pipeline->reorder, ledger); number++) {
		struct slot *slot = &pipeline->slots[number % pipeline->window];

		if (slot->frame.kind == FRAME_END)
			return true;
		if (!count(pipeline, &slot->batch, error))
			return false;
		ledger_tap(ledger, STAGE_FILES);
		if (!upload_frame(&pipeline->archive, &slot->frame, error))
			return false;
		reorder_release(pipeline->reorder, ledger);
	}
	return cancel_check(&pipeline->saving->cancel, error);
}

static bool run(struct pipeline *pipeline, struct error *error)
{
	struct saving *saving = pipeline->saving;
	struct ledger *ledger = &saving->report->ledger;
	struct pool *pool = pool_start(saving->budget.workers, 1, work, pipeline, &saving->cancel, ledger);

	if (!upload_frames(pipeline, error))
		cancel_raise(&saving->cancel, error);
	if (!pool_finish(pool, &saving->cancel, ledger, error))
		return false;
	return saving_finish_count(saving, &pipeline->stats, error);
}

static bool open_pipeline(struct pipeline *pipeline, struct error *error)
{
	struct saving *saving = pipeline->saving;

	pipeline->window = saving->budget.workers + saving->budget.spare_frames;
	pipeline->slots = calloc(pipeline->window, sizeof(*pipeline->slots));
	if (!pipeline->slots)
		return fail_memory(error);
	pipeline->reorder = reorder_new(pipeline->window, &saving->cancel, error);
	if (!pipeline->reorder)
		return false;
	pipeline->parallel_walk =
		parallel_walk_new(&saving->saved_paths,
				  (struct batch_rules){ .size = saving->job->frame_size,
							.larger_size = &saving->effort.frame_size },
				  saving->budget.workers, &saving->cancel, error);
	return pipeline->parallel_walk != NULL;
}

static void close_pipeline(struct pipeline *pipeline)
{
	for (size_t i = 0; pipeline->slots && i < pipeline->window; i++) {
		frame_free(&pipeline->slots[i].frame);
		batcher_free_batch(&pipeline->slots[i].batch);
	}
	free(pipeline->slots);
	parallel_walk_free(pipeline->parallel_walk);
	reorder_free(pipeline->reorder);
	stats_free(&pipeline->stats);
}

enum store_result plain_save(struct saving *saving, struct error *error)
{
	struct pipeline pipeline = { .saving = saving };
	enum store_result result = STORE_FAILED;

	if (saving_begin_archive(saving, &pipeline.archive, error) && open_pipeline(&pipeline, error) &&
	    run(&pipeline, error))
		result = saving_commit_archive(&pipeline.archive, &pipeline.stats, error);
	close_pipeline(&pipeline);
	saving_close_archive(&pipeline.archive);
	return result;
}
