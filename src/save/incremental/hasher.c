#include "save/incremental/hasher.h"

#include <stdlib.h>

#include "cachepipe/archive/incremental/chunker.h"
#include "cachepipe/base/number.h"

#define DATA_CAPACITY (HASHER_BATCH_SIZE + FRAME_SLACK)

struct hasher {
	struct scan_worker *worker;
	const struct inventory *inventory;
	const struct state *known;
	struct hashed_batch *hashed;
};

void hasher_free_batch(struct hashed_batch *hashed)
{
	free(hashed->parts.items);
	free(hashed->part_ends);
	buffer_free(&hashed->data);
}

struct stamp hasher_stamp(const struct node *node)
{
	return stamp_make(node->device, node->inode, node->entry.size, node->entry.mtime, node->ctime);
}

static bool add_part(struct hashed_batch *hashed, const struct chunk *part, struct error *error)
{
	if (!array_grow(&hashed->parts))
		return fail_memory(error);
	hashed->parts.items[hashed->parts.count++] = *part;
	return true;
}

static bool add_runs(struct hashed_batch *hashed, const struct run *runs, size_t count, struct error *error)
{
	for (const struct run *run = runs; run < runs + count; run++) {
		const struct chunk part = { .frame = run->frame, .offset = run->offset, .size = run->size };

		if (!add_part(hashed, &part, error))
			return false;
	}
	return true;
}

/* Bytes that were read into `data` are kept there only if a new chunk lies among them or after them. */
static bool add_chunk(const struct hasher *hasher, size_t offset, size_t size, struct error *error)
{
	struct buffer *data = &hasher->hashed->data;
	struct chunk chunk = { .frame = PART_IS_NEW, .offset = (uint32_t)offset, .size = (uint32_t)size };

	if (!digest_of(data->data + offset, size, chunk.digest, error))
		return false;

	const struct chunk *stored = inventory_find(hasher->inventory, chunk.digest);

	/* The marks on stored chunks are being written meanwhile, so only the place is copied. */
	if (stored)
		return add_runs(hasher->hashed, &(struct run){ stored->frame, stored->offset, chunk.size }, 1,
				error);
	chunk.is_dense = chunker_is_dense(data->data + offset, size);
	data->size = offset + size;
	return add_part(hasher->hashed, &chunk, error);
}

static bool add_chunks(const struct hasher *hasher, const struct node *node, size_t start, size_t end,
		       struct error *error)
{
	const uint8_t *data = hasher->hashed->data.data;

	ledger_tap(hasher->worker->ledger, STAGE_FILES);
	for (size_t size; start < end; start += size) {
		size = node->entry.size <= CHUNK_WHOLE_FILE ? end - start
							    : chunker_cut(data + start, end - start);
		if (!add_chunk(hasher, start, size, error))
			return false;
	}
	ledger_tap(hasher->worker->ledger, STAGE_CODEC);
	return true;
}

static enum read_result result_of(bool ok)
{
	return ok ? READ_DONE : READ_FAILED;
}

static enum read_result read_whole(struct hasher *hasher, const struct node *node, struct error *error)
{
	struct buffer *data = &hasher->hashed->data;
	const struct extent whole = { .size = node->entry.size };
	size_t start = data->size;

	if (whole.size > DATA_CAPACITY - start)
		return result_of(read_fail_changed(node, ERROR_CHANGED, error));

	enum read_result result = scan_read_file(hasher->worker, node, &whole, 1, data->data + start, error);

	return result == READ_DONE ? result_of(add_chunks(hasher, node, start, start + whole.size, error))
				   : result;
}

/*
 * The batcher divides a large file at round offsets, which an insertion would move in its content. So each
 * piece really goes from the first seam after its start to the first after its end.
 */
static enum read_result read_between_seams(struct hasher *hasher, const struct node *node,
					   struct error *error)
{
	struct extent extent = hasher->hashed->batch->piece.extents.items[0];
	uint8_t *data = hasher->hashed->data.data;
	size_t size = extent.size;

	extent.size = least(size + CHUNKER_SEAM_REACH, node->entry.size - extent.offset);

	enum read_result result = scan_read_file(hasher->worker, node, &extent, 1, data, error);

	if (result != READ_DONE)
		return result;

	size_t start = extent.offset == 0 ? 0 : chunker_seam(data, extent.size);
	size_t end = size + chunker_seam(data + size, extent.size - size);

	return result_of(add_chunks(hasher, node, start, end, error));
}

static enum read_result read_around_holes(struct hasher *hasher, const struct node *node, struct error *error)
{
	const struct extents *extents = &hasher->hashed->batch->piece.extents;
	size_t size = 0;

	for (size_t i = 0; i < extents->count; i++)
		size += extents->items[i].size;

	enum read_result result = scan_read_file(hasher->worker, node, extents->items, extents->count,
						 hasher->hashed->data.data, error);

	return result == READ_DONE ? result_of(add_chunks(hasher, node, 0, size, error)) : result;
}

static enum read_result take_file(struct hasher *hasher, const struct node *node, struct error *error)
{
	const struct batch *batch = hasher->hashed->batch;
	const struct stamp stamp = hasher_stamp(node);
	const struct run *runs;
	size_t count;

	/* Of a known file in pieces, the first brings all the runs. */
	if (state_find(hasher->known, &stamp, &runs, &count))
		return result_of(batch->kind == FRAME_NEXT_PIECE ||
				 add_runs(hasher->hashed, runs, count, error));
	if (batch->kind == FRAME_ENTRIES)
		return read_whole(hasher, node, error);
	if (batch->piece.data_total == node->entry.size)
		return read_between_seams(hasher, node, error);
	return read_around_holes(hasher, node, error);
}

static enum read_result take_node(void *context, const struct node *node, struct error *error)
{
	struct hasher *hasher = context;
	struct hashed_batch *hashed = hasher->hashed;
	enum read_result result = node->entry.kind == ENTRY_FILE ? take_file(hasher, node, error) : READ_DONE;

	hashed->part_ends[node - hashed->batch->nodes.items] = hashed->parts.count;
	return result;
}

bool hasher_hash(struct scan_worker *worker, const struct inventory *inventory, const struct state *known,
		 struct hashed_batch *hashed, struct error *error)
{
	struct hasher hasher = { worker, inventory, known, hashed };

	hashed->batch = worker->batch;
	hashed->part_ends = memory_resize(hashed->part_ends, hashed->batch->nodes.count + 1, sizeof(size_t));
	hashed->parts.count = 0;
	if (!buffer_renew(&hashed->data, DATA_CAPACITY))
		return fail_memory(error);

	bool ok = scan_read_batch(worker, take_node, &hasher, error);

	ledger_tap(worker->ledger, STAGE_FILES);
	return ok;
}
