/*
 * The workers of a scan turn each batch into tar. In a save they also compress it into a frame, and the
 * calling thread uploads the frames in order. In a comparison the calling thread holds the tar against that
 * of a stored archive, so neither the level nor the cuts between frames matter.
 */
#include "save/plain.h"

#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/packer/packer.h"
#include "save/scan.h"

/* The tree is measured once this share of the upload's capacity is used: 5 GiB with the usual parts. */
#define MEASURE_AT 16

static enum read_result read_in_scan(void *worker, const struct node *node, const struct extent *extents,
				     size_t count, uint8_t *data, struct error *error)
{
	return scan_read_file(worker, node, extents, count, data, error);
}

static bool read_into_tar(struct packer *packer, struct scan_worker *worker, struct error *error)
{
	if (worker->batch->kind == FRAME_END)
		return true;
	return packer_begin(packer, worker->batch, error) &&
	       scan_read_batch(worker, packer_take, packer, error);
}

/* Saving */

struct plain_save {
	struct saving *saving;
	struct scan *scan;
	struct frame *frames; /* One for each slot of the scan. */
	struct archive_upload archive;
	struct stats stats;
};

static bool pack_frames(void *context, struct scan_worker *worker, struct error *error)
{
	struct plain_save *save = context;
	struct saving *saving = save->saving;
	struct compressor compressor = { 0 };
	struct packer packer;
	bool ok = packer_open(&packer, saving->job->agent->frame_size, read_in_scan, worker, error);

	while (ok && scan_next(worker)) {
		struct frame *frame = &save->frames[worker->slot];

		ok = read_into_tar(&packer, worker, error);
		if (!ok || !scan_reserve(worker))
			break;
		if (packer_describe(frame, worker->batch) && !scan_is_abandoned(save->scan))
			ok = effort_pack(&saving->effort, &compressor, &packer.tar, frame, &saving->cancel,
					 error);
		ledger_tap(worker->ledger, STAGE_CODEC);
		if (ok)
			scan_fill(worker);
	}
	effort_free_compressor(&compressor);
	packer_close(&packer);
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
		.rules = { .size = saving->job->agent->frame_size,
			   .larger_size = &saving->effort.frame_size },
		.window = saving->budget.workers + saving->budget.spare_frames,
		.cancel = &saving->cancel,
	};
	struct plain_save save = { .saving = saving,
				   .frames = memory_new(plan.window, sizeof(struct frame)) };
	enum store_result result = STORE_FAILED;

	if (saving_begin_archive(saving, &save.archive, error))
		save.scan = scan_open(saving, &plan);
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
	bool ok =
		packer_open(&packer, comparison->saving->job->agent->frame_size, read_in_scan, worker, error);

	while (ok && scan_next(worker)) {
		ok = read_into_tar(&packer, worker, error);
		if (!ok || !scan_reserve(worker))
			break;

		const struct buffer spent = comparison->tars[worker->slot];

		comparison->tars[worker->slot] = packer.tar;
		packer.tar = spent;
		scan_fill(worker);
	}
	packer_close(&packer);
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
		.rules.size = saving->job->agent->frame_size,
		.window = saving->budget.workers,
		.cancel = &cancel,
		.is_quiet = true,
	};
	struct error ignored;

	cancel_init(&cancel, &saving->cancel);
	comparison->tars = memory_new(plan.window, sizeof(struct buffer));
	comparison->scan = scan_open(saving, &plan);

	bool ok = scan_run(comparison->scan, read_tars, consume, comparison, &ignored);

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
