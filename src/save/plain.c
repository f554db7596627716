#include "save/plain.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/number.h"
#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/scan.h"

/* One worker's part of a save: from a batch to tar, and from that to a frame. */

struct packer {
	const struct effort *effort;
	struct file_reader reader;
	struct tar_writer *writer;
	struct compressor compressor;
	struct buffer tar;
	size_t tar_limit;
	struct batch *batch; /* The one being read. */
};

/* Close it whatever the result. */
bool packer_open(struct packer *packer, const struct effort *effort, const struct saved_paths *saved_paths,
		 struct error *error);
void packer_close(struct packer *packer);

/* Reads a batch into tar. Its nodes are left as they were really read, or marked as gone. */
bool packer_read(struct packer *packer, struct batch *batch, struct error *error);

/* Compresses what was read. The frame has no entries and the kind FRAME_ENTRIES if all had vanished. */
bool packer_compress(struct packer *packer, struct batch *batch, struct frame *frame, struct error *error);

bool packer_open(struct packer *packer, const struct effort *effort, const struct saved_paths *saved_paths,
		 struct error *error)
{
	*packer = (struct packer){ .effort = effort,
				   .reader.saved_paths = saved_paths,
				   .writer = tar_writer_new(error) };
	return packer->writer != NULL;
}

void packer_close(struct packer *packer)
{
	read_close(&packer->reader);
	tar_writer_free(packer->writer);
	effort_free_compressor(&packer->compressor);
	buffer_free(&packer->tar);
}

static enum read_result append_data(struct packer *packer, const struct node *node,
				    const struct extents *extents, size_t padding, struct error *error)
{
	struct buffer *tar = &packer->tar;
	size_t size = 0;

	for (size_t i = 0; i < extents->count; i++)
		size += extents->items[i].size;
	if (tar->size + size + padding > packer->tar_limit) {
		batch_fail_changed(node, ERROR_CHANGED, error);
		return READ_FAILED;
	}

	enum read_result result = read_file(&packer->reader, node, extents->items, extents->count,
					    tar->data + tar->size, error);

	memset(tar->data + tar->size + size, 0, padding);
	tar->size += size + padding;
	return result;
}

static enum read_result take_entry(void *context, const struct node *node, struct error *error)
{
	struct packer *packer = context;
	struct extent whole = { .size = node->entry.size };
	size_t start = packer->tar.size;

	if (!tar_writer_header(packer->writer, &node->entry, NULL, &packer->tar, error))
		return READ_FAILED;
	if (packer->tar.size > packer->tar_limit) {
		batch_fail_changed(node, ERROR_CHANGED, error);
		return READ_FAILED;
	}
	if (node->entry.kind != ENTRY_FILE)
		return READ_DONE;

	enum read_result result = append_data(packer, node, &(struct extents){ .items = &whole, .count = 1 },
					      tar_padding(whole.size), error);

	if (result == READ_CHANGED)
		packer->tar.size = start;
	return result;
}

static enum read_result take_piece(void *context, const struct node *node, struct error *error)
{
	struct packer *packer = context;
	struct frame_piece *piece = &packer->batch->piece;
	uint64_t end = piece->data_before;

	for (size_t i = 0; i < piece->extents.count; i++)
		end += piece->extents.items[i].size;
	if (packer->batch->kind == FRAME_FIRST_PIECE &&
	    !tar_writer_header(packer->writer, &node->entry, node->map, &packer->tar, error))
		return READ_FAILED;
	piece->data_start = (uint32_t)packer->tar.size;
	return append_data(packer, node, &piece->extents, end == piece->data_total ? tar_padding(end) : 0,
			   error);
}

bool packer_read(struct packer *packer, struct batch *batch, struct error *error)
{
	if (batch->kind == FRAME_END)
		return true;

	size_t limit = most(batch->most_weight, packer->effort->job->frame_size) + FRAME_SLACK;

	/* Frames become smaller again when the memory is needed elsewhere. */
	if (limit < packer->tar_limit)
		buffer_free(&packer->tar);
	packer->tar_limit = limit;
	if (!buffer_renew(&packer->tar, limit))
		return fail_memory(error);
	packer->batch = batch;
	return batch_read(&packer->reader, batch, batch->kind == FRAME_ENTRIES ? take_entry : take_piece,
			  packer, error);
}

static bool set_name(struct buffer *name, const struct node *node)
{
	name->size = 0;
	return buffer_append(name, node->entry.name, strlen(node->entry.name));
}

bool packer_compress(struct packer *packer, struct batch *batch, struct frame *frame, struct error *error)
{
	const struct frame_piece spent = frame->piece;
	const struct node *first = NULL, *last = NULL;

	frame->kind = batch->kind;
	frame->piece = batch->piece;
	batch->piece = spent;
	frame->entries = 0;
	frame->content_bytes = 0;
	for (size_t i = 0; i < batch->nodes.count; i++) {
		if (batch->nodes.items[i].gone)
			continue;
		last = &batch->nodes.items[i];
		first = first ? first : last;
		if (batch->kind != FRAME_NEXT_PIECE) {
			frame->entries++;
			frame->content_bytes += last->entry.size;
		}
	}
	if (!first)
		return true;
	if (!set_name(&frame->first_name, first) || !set_name(&frame->last_name, last))
		return fail_memory(error);
	return effort_pack(packer->effort, &packer->compressor, &packer->tar, frame,
			   packer->reader.saved_paths->cancel, error);
}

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

struct tar_slot {
	struct buffer tar;
	bool is_end;
};

/* Workers read the tree into tar, and the calling thread holds that against the archive's, in order. */
struct comparison {
	const struct job *job;
	struct cancel cancel; /* A difference raises it, which must not end the save. */
	struct saved_paths saved_paths;
	struct parallel_walk *parallel_walk;
	struct reorder *reorder;
	struct tar_slot *slots;
	unsigned workers;

	struct stored *archive;
	ZSTD_DCtx *decompressor;
	struct frame frame;
	struct buffer tar; /* Of that frame, */
	size_t compared;   /* and how much of it is done. */
};

static bool fail_differs(struct error *error)
{
	return fail(error, ERROR_CHANGED, "the tree differs from the archive");
}

static bool read_batch(struct comparison *comparison, struct packer *packer, struct batch *batch,
		       uint64_t number, struct ledger *ledger, struct error *error)
{
	struct tar_slot *slot = &comparison->slots[number % comparison->workers];

	if (!packer_read(packer, batch, error))
		return false;
	ledger_tap(ledger, STAGE_FILES);
	if (!reorder_reserve(comparison->reorder, number, ledger))
		return cancel_check(&comparison->cancel, error);

	const struct buffer spent = slot->tar;

	*slot = (struct tar_slot){ .tar = packer->tar, .is_end = batch->kind == FRAME_END };
	packer->tar = spent;
	reorder_fill(comparison->reorder, number, ledger);
	batcher_clear_batch(batch);
	return true;
}

static bool read_batches(void *context, struct ledger *ledger, struct error *error)
{
	struct comparison *comparison = context;
	struct packer packer;
	struct batch batch = { 0 };
	uint64_t number;
	bool ok = packer_open(&packer, &comparison->archive->saving->effort, &comparison->saved_paths, error);

	while (ok) {
		ok = parallel_walk_next(comparison->parallel_walk, &packer.reader, &batch, &number, error);
		if (!ok || number == PARALLEL_WALK_OVER)
			break;
		ok = read_batch(comparison, &packer, &batch, number, ledger, error);
	}
	batcher_free_batch(&batch);
	packer_close(&packer);
	return ok;
}

static bool next_frame(struct comparison *comparison, struct error *error)
{
	comparison->compared = 0;
	if (!reader_next(&comparison->archive->reader, &comparison->frame, error))
		return false;
	return frame_unpack(&comparison->frame, comparison->decompressor, &comparison->tar, error);
}

static bool compare_tar(struct comparison *comparison, const struct buffer *tar, struct error *error)
{
	for (size_t done = 0; done < tar->size;) {
		if (comparison->compared == comparison->tar.size && !next_frame(comparison, error))
			return false;

		size_t size = least(tar->size - done, comparison->tar.size - comparison->compared);

		if (comparison->frame.kind == FRAME_END ||
		    memcmp(tar->data + done, comparison->tar.data + comparison->compared, size) != 0)
			return fail_differs(error);
		done += size;
		comparison->compared += size;
	}
	return true;
}

static bool compare_end(struct comparison *comparison, struct error *error)
{
	struct index index = { 0 };

	if (comparison->compared < comparison->tar.size)
		return fail_differs(error);
	if (!next_frame(comparison, error))
		return false;
	if (comparison->frame.kind != FRAME_END)
		return fail_differs(error);

	bool ok = reader_end(&comparison->archive->reader, &index, error) &&
		  stored_check_signature(comparison->archive, &index, error);

	index_free(&index);
	return ok;
}

static bool compare(struct comparison *comparison, struct ledger *ledger, struct error *error)
{
	for (uint64_t number = 0; reorder_take(comparison->reorder, ledger); number++) {
		const struct tar_slot *slot = &comparison->slots[number % comparison->workers];

		if (slot->is_end)
			return compare_end(comparison, error);
		if (!compare_tar(comparison, &slot->tar, error))
			return false;
		ledger_tap(ledger, STAGE_CODEC);
		reorder_release(comparison->reorder, ledger);
	}
	return cancel_check(&comparison->cancel, error);
}

static bool open_comparison(struct comparison *comparison, struct error *error)
{
	const struct batch_rules rules = { .size = comparison->job->frame_size };

	comparison->saved_paths.cancel = &comparison->cancel;
	comparison->saved_paths.warnings = NULL;
	comparison->decompressor = ZSTD_createDCtx();
	comparison->slots = calloc(comparison->workers, sizeof(*comparison->slots));
	comparison->reorder = reorder_new(comparison->workers, &comparison->cancel, error);
	comparison->parallel_walk = parallel_walk_new(&comparison->saved_paths, rules, comparison->workers,
						      &comparison->cancel, error);
	return comparison->decompressor && comparison->slots && comparison->reorder &&
	       comparison->parallel_walk;
}

static void close_comparison(struct comparison *comparison)
{
	for (size_t i = 0; comparison->slots && i < comparison->workers; i++)
		buffer_free(&comparison->slots[i].tar);
	free(comparison->slots);
	parallel_walk_free(comparison->parallel_walk);
	reorder_free(comparison->reorder);
	ZSTD_freeDCtx(comparison->decompressor);
	frame_free(&comparison->frame);
	buffer_free(&comparison->tar);
}

bool plain_is_unchanged(struct stored *archive)
{
	struct saving *saving = archive->saving;
	struct ledger *ledger = &saving->report->ledger;
	struct comparison comparison = { .job = saving->job,
					 .saved_paths = saving->saved_paths,
					 .workers = saving->budget.workers,
					 .archive = archive };
	struct error error;
	bool is_same = false;

	cancel_init(&comparison.cancel, &saving->cancel);
	if (stored_has_same_scope(archive) && open_comparison(&comparison, &error)) {
		struct pool *pool =
			pool_start(comparison.workers, 1, read_batches, &comparison, &comparison.cancel, ledger);

		if (!compare(&comparison, ledger, &error))
			cancel_raise(&comparison.cancel, &error);
		is_same = pool_finish(pool, &comparison.cancel, ledger, &error);
	}
	close_comparison(&comparison);
	cancel_destroy(&comparison.cancel);
	return is_same;
}
