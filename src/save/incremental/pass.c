#include "save/incremental/pass.h"

#include "cachepipe/base/number.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/incremental/pack_upload.h"
#include "save/scan.h"

/* The walk may get this far ahead, with at most a quarter of the memory for transfers. */
#define MOST_NAMES_AHEAD 100000
#define NAME_MEMORY (sizeof(struct node) + 96)

/* A frame before it is compressed. Starts zeroed, and can be reused. */
struct raw_frame {
	uint64_t number; /* From 0 in each pass. */
	bool is_last;    /* Only the last frame may be empty. */
	struct buffer data;
	struct buffer table; /* Its rows in the pack's table. */
	uint32_t chunk_count;
};

/* A compressed frame, on its way to the pack. */
struct packed_frame {
	struct frame frame;
	struct buffer table;
	uint32_t chunk_count;
	bool is_last;
};

/* Gathers new chunks into frames, in the order of the tree, each chunk once. */
struct framer {
	size_t frame_size;    /* A frame passes it only by being one chunk. */
	uint32_t first_frame; /* The number that frame 0 will have in the inventory. */
	struct chunk_index placed;
	struct raw_frame filling;
	size_t next_part; /* Of a batch that has been begun. */
};

struct pass {
	struct saving *saving;
	const struct pass_plan *plan;
	struct cancel cancel;
	struct scan *scan;
	size_t window;

	struct hashed_batch *batches; /* One for each slot of the scan. */
	struct framer framer;         /* With the plan's record, it belongs to whoever has claimed a batch. */

	struct reorder *frame_order;
	struct packed_frame *frames;
	struct pack_upload packs;
};

/* Placing new chunks in frames */

enum placing {
	PLACED_ALL,  /* Every part has its place. */
	PLACED_SOME, /* The frame is full. It must be taken, and the batch offered again. */
	PLACING_FAILED,
};

static void free_raw_frame(struct raw_frame *frame)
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

static enum placing place_part(struct framer *framer, struct chunk *part, const uint8_t *data,
			       struct error *error)
{
	const struct chunk *twin = chunk_index_find(&framer->placed, part->digest);
	size_t filled = framer->filling.data.size;

	if (twin) {
		*part = *twin;
		return PLACED_ALL;
	}
	if (filled > 0 && filled + part->size > framer->frame_size)
		return PLACED_SOME;
	return append_chunk(framer, part, data + part->offset, error) ? PLACED_ALL : PLACING_FAILED;
}

/* Gives each new part of a batch its frame and its offset there. */
static enum placing place_parts(struct framer *framer, struct hashed_batch *hashed, struct error *error)
{
	for (; framer->next_part < hashed->parts.count; framer->next_part++) {
		struct chunk *part = &hashed->parts.items[framer->next_part];
		enum placing result = part->frame == PART_IS_NEW
					      ? place_part(framer, part, hashed->data.data, error)
					      : PLACED_ALL;

		if (result != PLACED_ALL)
			return result;
	}
	framer->next_part = 0;
	return PLACED_ALL;
}

/* Swaps the frame that was being filled for a spent one. */
static void take_frame(struct framer *framer, struct raw_frame *spent)
{
	const struct raw_frame full = framer->filling;

	framer->filling =
		(struct raw_frame){ .number = full.number + 1, .data = spent->data, .table = spent->table };
	framer->filling.data.size = framer->filling.table.size = 0;
	*spent = full;
}

/* The workers */

struct worker {
	struct pass *pass;
	struct ledger *ledger;
	struct raw_frame frame;
	struct compressor compressor;
};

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
		return fail(error, ERROR_CANCELLED, "the tree differs from the manifest");
	return true;
}

/* Entered with a claim on the batch, which it gives up before it compresses. */
static bool place_batch(struct worker *worker, struct hashed_batch *hashed, struct error *error)
{
	struct pass *pass = worker->pass;
	bool is_end = hashed->batch->kind == FRAME_END;
	enum placing placing = place_parts(&pass->framer, hashed, error);
	bool has_frame = placing == PLACED_SOME || is_end;

	ledger_tap(worker->ledger, STAGE_CODEC);
	if (placing == PLACING_FAILED)
		return false;
	if (placing == PLACED_ALL && !tree_record_add(pass->plan->record, hashed, error))
		return false;
	if (!check_comparison(pass, error))
		return false;
	ledger_tap(worker->ledger, STAGE_FILES);
	if (has_frame)
		take_frame(&pass->framer, &worker->frame);
	if (placing == PLACED_ALL)
		scan_release(pass->scan, worker->ledger);
	else
		scan_put_back(pass->scan);
	worker->frame.is_last = is_end;
	return !has_frame || compress_frame(worker, error);
}

static bool work(void *context, struct scan_worker *scanner, struct error *error)
{
	struct pass *pass = context;
	struct worker worker = { .pass = pass, .ledger = scanner->ledger };
	bool ok = true;

	while (ok && scan_next(scanner) && scan_reserve(scanner)) {
		ok = hasher_hash(scanner, pass->plan->inventory, pass->plan->known,
				 &pass->batches[scanner->slot], error);
		if (ok)
			scan_fill(scanner);
		for (size_t slot; ok && scan_claim(pass->scan, &slot, worker.ledger);)
			ok = place_batch(&worker, &pass->batches[slot], error);
	}
	effort_free_compressor(&worker.compressor);
	free_raw_frame(&worker.frame);
	return ok;
}

/* The calling thread */

static bool upload_frames(void *context, struct error *error)
{
	struct pass *pass = context;
	struct ledger *ledger = &pass->saving->report->ledger;

	for (uint64_t number = 0; reorder_take(pass->frame_order, ledger); number++) {
		const struct packed_frame *slot = &pass->frames[number % pass->window];

		if (slot->chunk_count > 0 &&
		    !pack_upload_add(&pass->packs, &slot->frame, slot->chunk_count, &slot->table, error))
			return false;
		if (slot->is_last)
			break;
		reorder_release(pass->frame_order, ledger);
	}
	return true;
}

struct pass *pass_open(struct saving *saving, bool is_quiet)
{
	const struct budget *budget = &saving->budget;
	struct pass *pass = memory_new(1, sizeof(*pass));
	const struct scan_plan plan = {
		.rules = { .size = HASHER_BATCH_SIZE, .links_span_paths = true },
		.window = budget->workers + budget->spare_frames,
		.cancel = &pass->cancel,
		.is_quiet = is_quiet,
		.names_ahead = least(MOST_NAMES_AHEAD, budget->transfer.memory / 4 / NAME_MEMORY),
	};

	*pass = (struct pass){
		.saving = saving,
		.window = plan.window,
		.batches = memory_new(plan.window, sizeof(*pass->batches)),
		.frames = memory_new(plan.window, sizeof(*pass->frames)),
		.packs = { .saving = saving, .cancel = &pass->cancel },

		/* A worker's memory for one frame of a plain archive holds a batch and a frame here. */
		.framer.frame_size = saving->job->agent->frame_size / 2,
	};
	cancel_init(&pass->cancel, &saving->cancel);
	pass->frame_order = reorder_new(pass->window, &pass->cancel);
	pass->scan = scan_open(saving, &plan);
	return pass;
}

bool pass_run(struct pass *pass, const struct pass_plan *plan, struct error *error)
{
	struct inventory *inventory = plan->inventory;

	pass->plan = plan;
	pass->framer.first_frame = (uint32_t)inventory->set.frames.count;
	if (!inventory_begin_pass(inventory, plan->known, error))
		return false;
	ledger_tap(&pass->saving->report->ledger, STAGE_CODEC);
	if (!scan_run(pass->scan, work, upload_frames, pass, error) ||
	    !pack_upload_finish(&pass->packs, error))
		return false;
	if (!inventory_add_packs(inventory, &pass->packs.set) ||
	    !inventory_take_chunks(inventory, &pass->framer.placed))
		return fail_memory(error);
	inventory_end_pass(inventory);
	return true;
}

void pass_close(struct pass *pass)
{
	if (!pass)
		return;
	scan_close(pass->scan);
	for (size_t i = 0; i < pass->window; i++) {
		hasher_free_batch(&pass->batches[i]);
		frame_free(&pass->frames[i].frame);
		buffer_free(&pass->frames[i].table);
	}
	free(pass->batches);
	free(pass->frames);
	reorder_free(pass->frame_order);
	chunk_index_free(&pass->framer.placed);
	free_raw_frame(&pass->framer.filling);
	pack_upload_close(&pass->packs);
	cancel_destroy(&pass->cancel);
	free(pass);
}
