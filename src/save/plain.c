/*
 * The workers of a scan turn each batch into tar. In a save they also compress it into a frame, and the
 * calling thread uploads the frames in order. In a comparison the calling thread holds the tar against that
 * of a stored archive, so neither the level nor the cuts between frames matter.
 */
#include "save/plain.h"

#include <string.h>

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/number.h"
#include "save/scan.h"

/* The tree is measured once this share of the upload's capacity is used: 5 GiB with the usual parts. */
#define MEASURE_AT 16

/* From a batch to tar */

/* Each worker has one. */
struct packer {
	struct scan_worker *worker;
	size_t frame_size; /* The job's. */
	struct tar_writer *writer;
	struct buffer tar;
	size_t tar_limit;
};

static bool open_packer(struct packer *packer, struct scan_worker *worker, const struct job *job,
			struct error *error)
{
	*packer = (struct packer){ worker, job->frame_size, .writer = tar_writer_new(error) };
	return packer->writer != NULL;
}

static void close_packer(struct packer *packer)
{
	tar_writer_free(packer->writer);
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
		scan_fail_changed(node, ERROR_CHANGED, error);
		return READ_FAILED;
	}

	enum read_result result = scan_read_file(packer->worker, node, extents->items, extents->count,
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
		scan_fail_changed(node, ERROR_CHANGED, error);
		return READ_FAILED;
	}
	if (node->entry.kind != ENTRY_FILE)
		return READ_DONE;

	enum read_result result = append_data(packer, node, &(struct extents){ .items = &whole, .count = 1 },
					      tar_padding(whole.size), error);

	if (result != READ_DONE)
		packer->tar.size = start;
	return result;
}

static enum read_result take_piece(void *context, const struct node *node, struct error *error)
{
	struct packer *packer = context;
	struct batch *batch = packer->worker->batch;
	struct frame_piece *piece = &batch->piece;
	uint64_t end = piece->data_before;

	for (size_t i = 0; i < piece->extents.count; i++)
		end += piece->extents.items[i].size;
	if (batch->kind == FRAME_FIRST_PIECE &&
	    !tar_writer_header(packer->writer, &node->entry, node->map, &packer->tar, error))
		return READ_FAILED;
	piece->data_start = (uint32_t)packer->tar.size;
	return append_data(packer, node, &piece->extents, end == piece->data_total ? tar_padding(end) : 0,
			   error);
}

static bool read_into_tar(struct packer *packer, struct error *error)
{
	const struct batch *batch = packer->worker->batch;
	size_t limit = most(batch->most_weight, packer->frame_size) + FRAME_SLACK;

	if (batch->kind == FRAME_END)
		return true;

	/* Frames become smaller again when the memory is needed elsewhere. */
	if (limit < packer->tar_limit)
		buffer_free(&packer->tar);
	packer->tar_limit = limit;
	if (!buffer_renew(&packer->tar, limit))
		return fail_memory(error);
	return scan_read_batch(packer->worker, batch->kind == FRAME_ENTRIES ? take_entry : take_piece, packer,
			       error);
}

/* Saving */

struct plain_save {
	struct saving *saving;
	struct scan *scan;
	struct frame *frames; /* One for each slot of the scan. */
	struct archive_upload archive;
	struct stats stats;
};

static void set_name(struct buffer *name, const struct node *node)
{
	name->size = 0;
	buffer_printf(name, "%s", node->entry.name);
}

/* Fills in what a frame says of its batch. False if every node of the batch has gone. */
static bool describe_frame(struct frame *frame, struct batch *batch)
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
	if (first) {
		set_name(&frame->first_name, first);
		set_name(&frame->last_name, last);
	}
	return first != NULL;
}

static bool pack_frames(void *context, struct scan_worker *worker, struct error *error)
{
	struct plain_save *save = context;
	struct saving *saving = save->saving;
	struct compressor compressor = { 0 };
	struct packer packer;
	bool ok = open_packer(&packer, worker, saving->job, error);

	while (ok && scan_next(worker)) {
		struct frame *frame = &save->frames[worker->slot];

		ok = read_into_tar(&packer, error);
		if (!ok || !scan_reserve(worker))
			break;
		if (describe_frame(frame, worker->batch) && !scan_is_abandoned(save->scan))
			ok = effort_pack(&saving->effort, &compressor, &packer.tar, frame, &saving->cancel,
					 error);
		ledger_tap(worker->ledger, STAGE_CODEC);
		if (ok)
			scan_fill(worker);
	}
	effort_free_compressor(&compressor);
	close_packer(&packer);
	return ok;
}

static bool count_entries(struct plain_save *save, const struct batch *batch, struct error *error)
{
	for (size_t i = 0; i < batch->nodes.count && batch->kind != FRAME_NEXT_PIECE; i++) {
		const struct node *node = &batch->nodes.items[i];

		if (!node->gone && !saving_count(save->saving, &save->stats, node, error))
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
	if (!scan_bound_size(&saving->saved_paths, &saving->size_bound, error))
		return false;
	ledger_tap(&saving->report->ledger, STAGE_FILES);
	return saving->size_bound <= capacity ||
	       fail(error, ERROR_REUPLOAD, "the archive is too large for the upload's parts");
}

static bool upload_frame(struct archive_upload *archive, struct frame *frame, struct error *error)
{
	bool have_all_gone = frame->entries == 0 && frame->kind != FRAME_NEXT_PIECE;

	if (have_all_gone)
		return true;
	if (!check_room(archive, frame, error) || !writer_frame(&archive->writer, frame, error))
		return false;
	effort_review(&archive->saving->effort, frame, archive->upload, &archive->saving->report->ledger);
	return true;
}

static bool upload_frames(void *context, struct error *error)
{
	struct plain_save *save = context;
	struct ledger *ledger = &save->saving->report->ledger;
	const struct batch *batch;
	size_t slot;

	while ((batch = scan_take(save->scan, &slot, ledger)) && batch->kind != FRAME_END) {
		if (!count_entries(save, batch, error))
			return false;
		ledger_tap(ledger, STAGE_FILES);
		if (!upload_frame(&save->archive, &save->frames[slot], error))
			return false;
		scan_release(save->scan, ledger);
	}
	return true;
}

enum store_result plain_save(struct saving *saving, struct error *error)
{
	const struct scan_plan plan = {
		.rules = { .size = saving->job->frame_size, .larger_size = &saving->effort.frame_size },
		.window = saving->budget.workers + saving->budget.spare_frames,
		.cancel = &saving->cancel,
	};
	struct plain_save save = { .saving = saving,
				   .frames = memory_new(plan.window, sizeof(struct frame)) };
	enum store_result result = STORE_FAILED;

	if (saving_begin_archive(saving, &save.archive, error))
		save.scan = scan_open(saving, &plan, error);
	if (save.scan && scan_run(save.scan, pack_frames, upload_frames, &save, error) &&
	    saving_finish_count(saving, &save.stats, error))
		result = saving_commit_archive(&save.archive, &save.stats, error);
	scan_close(save.scan);
	for (size_t i = 0; i < plan.window; i++)
		frame_free(&save.frames[i]);
	free(save.frames);
	stats_free(&save.stats);
	saving_close_archive(&save.archive);
	return result;
}

/* Comparing */

struct comparison {
	struct saving *saving;
	struct scan *scan;
	struct buffer *tars; /* One for each slot of the scan. */

	struct stored_stream stream; /* Of the stored archive. */
	ZSTD_DCtx *decompressor;
	struct frame frame;
	struct buffer stored_tar; /* The tar in that frame, */
	size_t compared;          /* and how much of it is done. */
};

static bool read_tars(void *context, struct scan_worker *worker, struct error *error)
{
	struct comparison *comparison = context;
	struct packer packer;
	bool ok = open_packer(&packer, worker, comparison->saving->job, error);

	while (ok && scan_next(worker)) {
		ok = read_into_tar(&packer, error);
		if (!ok || !scan_reserve(worker))
			break;

		const struct buffer spent = comparison->tars[worker->slot];

		comparison->tars[worker->slot] = packer.tar;
		packer.tar = spent;
		scan_fill(worker);
	}
	close_packer(&packer);
	return ok;
}

static bool fail_differs(struct error *error)
{
	return fail(error, ERROR_CANCELLED, "the tree differs from the archive");
}

static bool next_stored_frame(struct comparison *comparison, struct error *error)
{
	comparison->compared = 0;
	if (!reader_next(&comparison->stream.reader, &comparison->frame, error))
		return false;
	return frame_unpack(&comparison->frame, comparison->decompressor, &comparison->stored_tar, error);
}

static bool compare_tar(struct comparison *comparison, const struct buffer *tar, struct error *error)
{
	const struct buffer *stored = &comparison->stored_tar;

	for (size_t done = 0; done < tar->size;) {
		if (comparison->compared == stored->size && !next_stored_frame(comparison, error))
			return false;

		size_t size = least(tar->size - done, stored->size - comparison->compared);

		if (comparison->frame.kind == FRAME_END ||
		    memcmp(tar->data + done, stored->data + comparison->compared, size) != 0)
			return fail_differs(error);
		done += size;
		comparison->compared += size;
	}
	return true;
}

static bool compare_end(struct comparison *comparison, struct error *error)
{
	struct stored_archive *archive = comparison->stream.archive;

	if (comparison->compared < comparison->stored_tar.size)
		return fail_differs(error);
	if (!next_stored_frame(comparison, error))
		return false;
	if (comparison->frame.kind != FRAME_END)
		return fail_differs(error);
	return reader_end(&comparison->stream.reader, &archive->index, error) &&
	       stored_archive_check_signature(archive, error);
}

static bool compare_tars(void *context, struct error *error)
{
	struct comparison *comparison = context;
	struct ledger *ledger = &comparison->saving->report->ledger;
	size_t slot;

	for (const struct batch *batch; (batch = scan_take(comparison->scan, &slot, ledger));) {
		if (batch->kind == FRAME_END)
			return compare_end(comparison, error);
		if (!compare_tar(comparison, &comparison->tars[slot], error))
			return false;
		ledger_tap(ledger, STAGE_CODEC);
		scan_release(comparison->scan, ledger);
	}
	return true;
}

/* Reads the whole tree as tar, and hands that to `consume`. A failure does not cancel the save. */
static bool scan_as_tar(struct comparison *comparison, scan_consume *consume)
{
	struct saving *saving = comparison->saving;
	struct cancel cancel;
	const struct scan_plan plan = {
		.rules.size = saving->job->frame_size,
		.window = saving->budget.workers,
		.cancel = &cancel,
		.is_quiet = true,
	};
	struct error ignored;

	cancel_init(&cancel, &saving->cancel);
	comparison->tars = memory_new(plan.window, sizeof(struct buffer));
	comparison->scan = scan_open(saving, &plan, &ignored);

	bool ok = comparison->scan && scan_run(comparison->scan, read_tars, consume, comparison, &ignored);

	scan_close(comparison->scan);
	for (size_t i = 0; i < plan.window; i++)
		buffer_free(&comparison->tars[i]);
	free(comparison->tars);
	cancel_destroy(&cancel);
	return ok;
}

bool plain_is_unchanged(struct stored *stored)
{
	if (!stored_has_same_scope(stored))
		return false;

	struct comparison comparison = { .saving = stored->saving, .decompressor = ZSTD_createDCtx() };
	struct error ignored;
	bool is_same = stored_stream_open_rest(&comparison.stream, &stored->archive, &ignored) &&
		       comparison.decompressor && scan_as_tar(&comparison, compare_tars);

	stored_stream_close(&comparison.stream);
	ZSTD_freeDCtx(comparison.decompressor);
	frame_free(&comparison.frame);
	buffer_free(&comparison.stored_tar);
	return is_same;
}

static bool discard_tars(void *context, struct error *error)
{
	struct comparison *comparison = context;
	struct ledger *ledger = &comparison->saving->report->ledger;
	const struct batch *batch;
	size_t slot;

	(void)error;
	while ((batch = scan_take(comparison->scan, &slot, ledger)) && batch->kind != FRAME_END)
		scan_release(comparison->scan, ledger);
	return true;
}

void plain_search_for_secrets(struct saving *saving)
{
	scan_as_tar(&(struct comparison){ .saving = saving }, discard_tars);
}
