#include "save/incremental/pass.h"

#include <stdlib.h>

#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/incremental/framer.h"
#include "save/incremental/pack_upload.h"
#include "save/parallel_walk.h"

/* A compressed frame, on its way to the pack. */
struct packed_frame {
	struct frame frame;
	struct buffer table;
	uint32_t chunk_count;
	bool is_last;
};

struct pass {
	const struct pass_plan *plan;
	struct cancel cancel;
	struct saved_paths saved_paths;
	struct parallel_walk *parallel_walk;
	size_t window;

	struct reorder *batch_order;
	struct hashed_batch *batches;
	struct framer framer; /* With the listing, it belongs to whoever has claimed the next batch. */

	struct reorder *frame_order;
	struct packed_frame *frames;
	struct pack_upload packs;
};

struct worker {
	struct pass *pass;
	struct ledger *ledger;
	struct hasher hasher;
	struct batch batch;
	struct raw_frame frame;
	ZSTD_CCtx *compressor;
};

static bool hash_batch(struct worker *worker, uint64_t number, struct error *error)
{
	struct pass *pass = worker->pass;
	struct hashed_batch *slot = &pass->batches[number % pass->window];

	ledger_tap(worker->ledger, STAGE_FILES);
	if (!reorder_reserve(pass->batch_order, number, worker->ledger))
		return cancel_check(&pass->cancel, error);

	const struct batch listed = slot->batch;

	slot->batch = worker->batch;
	worker->batch = listed;
	batcher_clear_batch(&worker->batch);
	if (!hasher_hash(&worker->hasher, slot, worker->ledger, error))
		return false;
	reorder_fill(pass->batch_order, number, worker->ledger);
	return true;
}

static bool compress_frame(struct worker *worker, struct error *error)
{
	struct pass *pass = worker->pass;
	struct raw_frame *raw = &worker->frame;
	struct packed_frame *slot = &pass->frames[raw->number % pass->window];
	const struct cancel *cancel = frame_is_slow(pass->plan->saving->job->level) ? &pass->cancel : NULL;

	if (!reorder_reserve(pass->frame_order, raw->number, worker->ledger))
		return cancel_check(&pass->cancel, error);
	if (raw->chunk_count > 0 && !frame_pack(&slot->frame, worker->compressor, &raw->data, cancel, error))
		return false;
	ledger_tap(worker->ledger, STAGE_CODEC);

	const struct buffer spent = slot->table;

	slot->table = raw->table;
	slot->chunk_count = raw->chunk_count;
	slot->is_last = raw->is_last;
	raw->table = spent;
	reorder_fill(pass->frame_order, raw->number, worker->ledger);
	return true;
}

static bool check_comparison(const struct pass *pass, struct error *error)
{
	bool differs = !pass->plan->listing->baseline || pass->framer.placed.chunks.count > 0;

	if (pass->plan->only_compares && differs)
		return fail(error, ERROR_CHANGED, "the tree differs from the manifest");
	return true;
}

/* Entered with a claim on the batch, which it gives up before it compresses. */
static bool place_batch(struct worker *worker, struct hashed_batch *hashed, struct error *error)
{
	struct pass *pass = worker->pass;
	bool is_end = hashed->batch.kind == FRAME_END;
	enum framed framed = framer_place(&pass->framer, hashed, error);
	bool has_frame = framed == FRAMED_FULL || is_end;

	ledger_tap(worker->ledger, STAGE_CODEC);
	if (framed == FRAMED_FAILED)
		return false;
	if (framed == FRAMED_ALL && !listing_add(pass->plan->listing, hashed, error))
		return false;
	if (!check_comparison(pass, error))
		return false;
	ledger_tap(worker->ledger, STAGE_FILES);
	if (has_frame)
		framer_take(&pass->framer, &worker->frame);
	if (framed == FRAMED_ALL)
		reorder_release(pass->batch_order, worker->ledger);
	else
		reorder_put_back(pass->batch_order);
	worker->frame.is_last = is_end;
	return !has_frame || compress_frame(worker, error);
}

static bool work_on_batches(struct worker *worker, struct error *error)
{
	struct pass *pass = worker->pass;
	uint64_t number;

	while (parallel_walk_next(pass->parallel_walk, &worker->hasher.reader, &worker->batch, &number,
				  error)) {
		if (number == PARALLEL_WALK_OVER)
			return true;
		if (!hash_batch(worker, number, error))
			return false;
		while (reorder_claim(pass->batch_order, &number))
			if (!place_batch(worker, &pass->batches[number % pass->window], error))
				return false;
	}
	return false;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct pass *pass = context;
	const struct pass_plan *plan = pass->plan;
	const struct job *job = plan->saving->job;
	struct worker worker = {
		.pass = pass,
		.ledger = ledger,
		.hasher = { .reader.saved_paths = &pass->saved_paths,
			    .inventory = plan->inventory,
			    .known = plan->known },
		.compressor = frame_compressor(job->level, job->frame_size > JOB_DEFAULT_FRAME_SIZE, error),
	};
	bool ok = worker.compressor && work_on_batches(&worker, error);

	ZSTD_freeCCtx(worker.compressor);
	framer_free_frame(&worker.frame);
	batcher_free_batch(&worker.batch);
	read_close(&worker.hasher.reader);
	return ok;
}

static bool upload_frames(struct pass *pass, struct ledger *ledger, struct error *error)
{
	for (uint64_t number = 0; reorder_take(pass->frame_order, ledger); number++) {
		const struct packed_frame *slot = &pass->frames[number % pass->window];

		if (slot->chunk_count > 0 &&
		    !pack_upload_add(&pass->packs, &slot->frame, slot->chunk_count, &slot->table, error))
			return false;
		if (slot->is_last)
			return true;
		reorder_release(pass->frame_order, ledger);
	}
	return cancel_check(&pass->cancel, error);
}

static bool run(struct pass *pass, struct error *error)
{
	struct saving *saving = pass->plan->saving;
	struct ledger *ledger = &saving->report->ledger;
	struct pool *pool = pool_start(saving->budget.workers, 1, work, pass, &pass->cancel, ledger);

	if (!upload_frames(pass, ledger, error))
		cancel_raise(&pass->cancel, error);
	if (!pool_finish(pool, &pass->cancel, ledger, error))
		return false;
	return pack_upload_finish(&pass->packs, error);
}

static bool open_pass(struct pass *pass, struct error *error)
{
	const struct saving *saving = pass->plan->saving;
	const struct batch_rules rules = { .size = HASHER_BATCH_SIZE, .links_span_paths = true };

	pass->saved_paths = saving->saved_paths;
	pass->saved_paths.cancel = &pass->cancel;
	if (pass->plan->is_quiet)
		pass->saved_paths.warnings = NULL;
	pass->window = saving->budget.workers + saving->budget.spare_frames;

	/* A worker's memory for one frame of a plain archive holds a batch and a frame here. */
	pass->framer.frame_size = saving->job->frame_size / 2;
	pass->framer.first_frame = (uint32_t)pass->plan->inventory->set.frames.count;

	pass->batches = calloc(pass->window, sizeof(*pass->batches));
	pass->frames = calloc(pass->window, sizeof(*pass->frames));
	pass->batch_order = reorder_new(pass->window, &pass->cancel, error);
	pass->frame_order = reorder_new(pass->window, &pass->cancel, error);
	pass->parallel_walk =
		parallel_walk_new(&pass->saved_paths, rules, saving->budget.workers, &pass->cancel, error);
	return (pass->batches && pass->frames && pass->batch_order && pass->frame_order &&
		pass->parallel_walk) ||
	       fail_memory(error);
}

static void close_pass(struct pass *pass)
{
	for (size_t i = 0; pass->batches && i < pass->window; i++)
		hasher_free_batch(&pass->batches[i]);
	for (size_t i = 0; pass->frames && i < pass->window; i++) {
		frame_free(&pass->frames[i].frame);
		buffer_free(&pass->frames[i].table);
	}
	free(pass->batches);
	free(pass->frames);
	reorder_free(pass->batch_order);
	reorder_free(pass->frame_order);
	parallel_walk_free(pass->parallel_walk);
	framer_free(&pass->framer);
	pack_upload_close(&pass->packs);
}

static bool stock_up(struct pass *pass, struct error *error)
{
	struct inventory *inventory = pass->plan->inventory;

	if (!inventory_add_packs(inventory, &pass->packs.set) ||
	    !inventory_take_chunks(inventory, &pass->framer.placed))
		return fail_memory(error);
	inventory_end_pass(inventory);
	return true;
}

bool pass_run(const struct pass_plan *plan, struct error *error)
{
	struct pass pass = { .plan = plan, .packs = { .saving = plan->saving, .cancel = &pass.cancel } };

	cancel_init(&pass.cancel, &plan->saving->cancel);

	bool ok = inventory_begin_pass(plan->inventory, plan->known, error) && open_pass(&pass, error) &&
		  run(&pass, error) && stock_up(&pass, error);

	close_pass(&pass);
	cancel_destroy(&pass.cancel);
	return ok;
}
