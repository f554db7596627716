#include "save/incremental/pass.h"

#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/incremental/pack_upload.h"
#include "save/scan.h"

/* Gathers new chunks into frames, in the order of the tree, each chunk once. */

/* A frame before it is compressed. Starts zeroed, and can be reused. */
struct raw_frame {
	uint64_t number; /* From 0 in each pass. */
	bool is_last;    /* Only this one may be empty. */
	struct buffer data;
	struct buffer table; /* Its rows in the pack's table. */
	uint32_t chunk_count;
};

void framer_free_frame(struct raw_frame *frame);

/* Set the first two, and zero the rest. */
struct framer {
	size_t frame_size;    /* A frame passes it only by being one chunk. */
	uint32_t first_frame; /* The number that frame 0 will have in the inventory. */

	struct chunk_index placed;
	struct raw_frame filling;
	size_t next_part; /* Of a batch that has been begun. */
};

enum framed {
	FRAMED_ALL,  /* Every part of the batch has its place. */
	FRAMED_FULL, /* The frame must be taken, and the batch offered again. */
	FRAMED_FAILED,
};

/* Gives each new part of a batch its frame and its offset there. */
enum framed framer_place(struct framer *framer, struct hashed_batch *hashed, struct error *error);

/* Swaps the frame that was being filled for a spent one. */
void framer_take(struct framer *framer, struct raw_frame *spent);

void framer_free(struct framer *framer);

void framer_free_frame(struct raw_frame *frame)
{
	buffer_free(&frame->data);
	buffer_free(&frame->table);
}

static bool append_chunk(struct framer *framer, struct chunk *chunk, const uint8_t *data, struct error *error)
{
	struct raw_frame *frame = &framer->filling;

	chunk->frame = framer->first_frame + (uint32_t)frame->number;
	chunk->offset = (uint32_t)frame->data.size;
	chunk->is_used = true;
	if (frame->data.size == 0 && !buffer_renew(&frame->data, framer->frame_size + 1))
		return fail_memory(error);
	if (!buffer_append(&frame->data, data, chunk->size) || !chunk_index_add(&framer->placed, chunk))
		return fail_memory(error);
	frame->chunk_count++;
	return pack_encode_table(chunk, 1, &frame->table, error);
}

static enum framed place_part(struct framer *framer, struct chunk *part, const uint8_t *data,
			      struct error *error)
{
	struct chunk_search search = chunk_index_search(&framer->placed, part->digest);
	const struct chunk *twin = chunk_index_next(&search);
	size_t filled = framer->filling.data.size;

	if (twin) {
		*part = *twin;
		return FRAMED_ALL;
	}
	if (filled > 0 && filled + part->size > framer->frame_size)
		return FRAMED_FULL;
	return append_chunk(framer, part, data + part->offset, error) ? FRAMED_ALL : FRAMED_FAILED;
}

enum framed framer_place(struct framer *framer, struct hashed_batch *hashed, struct error *error)
{
	for (; framer->next_part < hashed->parts.count; framer->next_part++) {
		struct chunk *part = &hashed->parts.items[framer->next_part];
		enum framed result = part->frame == PART_IS_NEW
					     ? place_part(framer, part, hashed->data.data, error)
					     : FRAMED_ALL;

		if (result != FRAMED_ALL)
			return result;
	}
	framer->next_part = 0;
	return FRAMED_ALL;
}

void framer_take(struct framer *framer, struct raw_frame *spent)
{
	const struct raw_frame full = framer->filling;

	framer->filling =
		(struct raw_frame){ .number = full.number + 1, .data = spent->data, .table = spent->table };
	framer->filling.data.size = framer->filling.table.size = 0;
	*spent = full;
}

void framer_free(struct framer *framer)
{
	chunk_index_free(&framer->placed);
	framer_free_frame(&framer->filling);
}

/* The walk may get this far ahead, with at most a quarter of the memory for transfers. */
#define MOST_NAMES_AHEAD 100000
#define NAME_MEMORY (sizeof(struct node) + 96)

/* A compressed frame, on its way to the pack. */
struct packed_frame {
	struct frame frame;
	struct buffer table;
	uint32_t chunk_count;
	bool is_last;
};

struct pass {
	struct saving *saving;
	const struct pass_plan *plan;
	struct cancel cancel;
	struct saved_paths saved_paths;
	struct parallel_walk *parallel_walk;
	size_t window;

	struct pool *scouts;   /* They walk ahead, */
	atomic_bool has_begun; /* until this is set. */

	struct reorder *batch_order;
	struct hashed_batch *batches;
	struct framer framer; /* With the record, it belongs to whoever has claimed the next batch. */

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
	struct compressor compressor;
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
	const struct effort *effort = &pass->saving->effort;

	if (!reorder_reserve(pass->frame_order, raw->number, worker->ledger))
		return cancel_check(&pass->cancel, error);
	if (raw->chunk_count > 0 &&
	    !effort_pack(effort, &worker->compressor, &raw->data, &slot->frame, &pass->cancel, error))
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
	bool differs = !pass->plan->record->baseline || pass->framer.placed.chunks.count > 0;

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
	if (framed == FRAMED_ALL && !tree_record_add(pass->plan->record, hashed, error))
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
	struct worker worker = {
		.pass = pass,
		.ledger = ledger,
		.hasher = { .reader.saved_paths = &pass->saved_paths,
			    .inventory = plan->inventory,
			    .known = plan->known },
	};
	bool ok = work_on_batches(&worker, error);

	effort_free_compressor(&worker.compressor);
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
	struct saving *saving = pass->saving;
	struct ledger *ledger = &saving->report->ledger;
	struct pool *pool = pool_start(saving->budget.workers, 1, work, pass, &pass->cancel, ledger);

	if (!upload_frames(pass, ledger, error))
		cancel_raise(&pass->cancel, error);
	if (!pool_finish(pool, &pass->cancel, ledger, error))
		return false;
	return pack_upload_finish(&pass->packs, error);
}

static bool scout(void *context, struct ledger *ledger, struct error *error)
{
	struct pass *pass = context;
	struct file_reader reader = { .saved_paths = &pass->saved_paths };
	bool ok = parallel_walk_ahead(pass->parallel_walk, &reader, &pass->has_begun, error);

	read_close(&reader);
	ledger_tap(ledger, STAGE_FILES);
	return ok;
}

static bool recall_scouts(struct pass *pass, struct error *error)
{
	struct pool *scouts = pass->scouts;

	pass->has_begun = true;
	pass->scouts = NULL;
	return pool_finish(scouts, &pass->cancel, &pass->saving->report->ledger, error);
}

static bool make_stages(struct pass *pass, struct error *error)
{
	const struct budget *budget = &pass->saving->budget;
	const struct batch_rules rules = {
		.size = HASHER_BATCH_SIZE,
		.links_span_paths = true,
		.names_ahead = least(MOST_NAMES_AHEAD, budget->transfer.memory / 4 / NAME_MEMORY),
	};

	/* A worker's memory for one frame of a plain archive holds a batch and a frame here. */
	pass->framer.frame_size = pass->saving->job->frame_size / 2;
	pass->window = budget->workers + budget->spare_frames;
	pass->batches = calloc(pass->window, sizeof(*pass->batches));
	pass->frames = calloc(pass->window, sizeof(*pass->frames));
	pass->batch_order = reorder_new(pass->window, &pass->cancel, error);
	pass->frame_order = reorder_new(pass->window, &pass->cancel, error);
	pass->parallel_walk =
		parallel_walk_new(&pass->saved_paths, rules, budget->workers, &pass->cancel, error);
	return pass->batches && pass->frames && pass->batch_order && pass->frame_order && pass->parallel_walk;
}

struct pass *pass_open(struct saving *saving, bool is_quiet, struct error *error)
{
	struct pass *pass = calloc(1, sizeof(*pass));

	if (pass) {
		*pass = (struct pass){ .saving = saving,
				       .saved_paths = saving->saved_paths,
				       .packs = { .saving = saving, .cancel = &pass->cancel } };
		cancel_init(&pass->cancel, &saving->cancel);
		pass->saved_paths.cancel = &pass->cancel;
		pass->saved_paths.warnings = is_quiet ? NULL : saving->job->warnings;
	}
	if (!pass || !make_stages(pass, error)) {
		pass_close(pass);
		(void)fail_memory(error);
		return NULL;
	}
	pass->scouts =
		pool_start(saving->budget.workers, 1, scout, pass, &pass->cancel, &saving->report->ledger);
	return pass;
}

void pass_close(struct pass *pass)
{
	struct error ignored;

	if (!pass)
		return;
	if (pass->scouts)
		recall_scouts(pass, &ignored);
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
	cancel_destroy(&pass->cancel);
	free(pass);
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

bool pass_run(struct pass *pass, const struct pass_plan *plan, struct error *error)
{
	pass->plan = plan;
	pass->framer.first_frame = (uint32_t)plan->inventory->set.frames.count;
	if (!inventory_begin_pass(plan->inventory, plan->known, error))
		return false;
	ledger_tap(&pass->saving->report->ledger, STAGE_CODEC);
	return recall_scouts(pass, error) && run(pass, error) && stock_up(pass, error);
}
