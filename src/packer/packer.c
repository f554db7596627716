#include "cachepipe/packer/packer.h"

#include <string.h>

#include "cachepipe/base/number.h"

bool packer_open(struct packer *packer, size_t frame_size, packer_read *read, void *context,
		 struct error *error)
{
	*packer = (struct packer){ read, context, frame_size, .writer = tar_writer_new(error) };
	return packer->writer != NULL;
}

void packer_close(struct packer *packer)
{
	tar_writer_free(packer->writer);
	buffer_free(&packer->tar);
}

bool packer_begin(struct packer *packer, struct batch *batch, struct error *error)
{
	size_t limit = most(batch->most_weight, packer->frame_size) + FRAME_SLACK;

	/* Frames become smaller again when the memory is needed elsewhere. */
	if (limit < packer->tar_limit)
		buffer_free(&packer->tar);
	packer->tar_limit = limit;
	packer->batch = batch;
	return buffer_renew(&packer->tar, limit) || fail_memory(error);
}

static enum read_result append_data(struct packer *packer, const struct node *node,
				    const struct extents *extents, size_t padding, struct error *error)
{
	struct buffer *tar = &packer->tar;
	size_t size = 0;

	for (size_t i = 0; i < extents->count; i++)
		size += extents->items[i].size;
	if (tar->size + size + padding > packer->tar_limit) {
		read_fail_changed(node, ERROR_CHANGED, error);
		return READ_FAILED;
	}

	enum read_result result = packer->read(packer->context, node, extents->items, extents->count,
					       tar->data + tar->size, error);

	memset(tar->data + tar->size + size, 0, padding);
	tar->size += size + padding;
	return result;
}

static enum read_result take_entry(struct packer *packer, const struct node *node, struct error *error)
{
	struct extent whole = { .size = node->entry.size };
	size_t start = packer->tar.size;

	if (!tar_writer_header(packer->writer, &node->entry, NULL, &packer->tar, error))
		return READ_FAILED;
	if (packer->tar.size > packer->tar_limit) {
		read_fail_changed(node, ERROR_CHANGED, error);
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

static enum read_result take_piece(struct packer *packer, const struct node *node, struct error *error)
{
	struct batch *batch = packer->batch;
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

enum read_result packer_take(void *context, const struct node *node, struct error *error)
{
	struct packer *packer = context;

	return packer->batch->kind == FRAME_ENTRIES ? take_entry(packer, node, error)
						    : take_piece(packer, node, error);
}

static void set_name(struct buffer *name, const struct node *node)
{
	name->size = 0;
	buffer_printf(name, "%s", node->entry.name);
}

bool packer_describe(struct frame *frame, struct batch *batch)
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
