#include "save/plain_compare.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/packer.h"
#include "save/parallel_walk.h"

struct slot {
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
	struct slot *slots;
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
	struct slot *slot = &comparison->slots[number % comparison->workers];

	if (!packer_read(packer, batch, error))
		return false;
	ledger_tap(ledger, STAGE_FILES);
	if (!reorder_reserve(comparison->reorder, number, ledger))
		return cancel_check(&comparison->cancel, error);

	const struct buffer spent = slot->tar;

	*slot = (struct slot){ .tar = packer->tar, .is_end = batch->kind == FRAME_END };
	packer->tar = spent;
	reorder_fill(comparison->reorder, number, ledger);
	batcher_clear_batch(batch);
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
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
		const struct slot *slot = &comparison->slots[number % comparison->workers];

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
			pool_start(comparison.workers, 1, work, &comparison, &comparison.cancel, ledger);

		if (!compare(&comparison, ledger, &error))
			cancel_raise(&comparison.cancel, &error);
		is_same = pool_finish(pool, &comparison.cancel, ledger, &error);
	}
	close_comparison(&comparison);
	cancel_destroy(&comparison.cancel);
	return is_same;
}
