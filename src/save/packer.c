#include "save/packer.h"

#include <string.h>

/* How often a small file is read before it counts as never settling. */
#define READ_ATTEMPTS 5

#define COLD_CHECK_INTERVAL 16

bool packer_open(struct packer *packer, const struct job *job, const struct saved_paths *saved_paths,
		 struct error *error)
{
	*packer = (struct packer){ .frame_size = job->frame_size,
				   .is_slow = frame_is_slow(job->level),
				   .reader.saved_paths = saved_paths };
	return (packer->writer = tar_writer_new(error)) &&
	       (packer->compressor =
			frame_compressor(job->level, job->frame_size > JOB_DEFAULT_FRAME_SIZE, error));
}

void packer_close(struct packer *packer)
{
	read_close(&packer->reader);
	tar_writer_free(packer->writer);
	ZSTD_freeCCtx(packer->compressor);
	buffer_free(&packer->tar);
}

static bool fail_changed(const struct node *node, enum error_kind kind, struct error *error)
{
	return fail(error, kind,
		    "%s changed while it was being saved (stop what writes to it, or use --exclude)",
		    read_path(node));
}

static enum read_result append_data(struct packer *packer, const struct node *node,
				    const struct extents *extents, size_t padding, struct error *error)
{
	struct buffer *tar = &packer->tar;
	size_t size = 0;

	for (size_t i = 0; i < extents->count; i++)
		size += extents->items[i].size;
	if (tar->size + size + padding > packer->frame_size + FRAME_SLACK) {
		fail_changed(node, ERROR_CHANGED, error);
		return READ_FAILED;
	}

	enum read_result result = read_file(&packer->reader, node, extents->items, extents->count,
					    tar->data + tar->size, error);

	memset(tar->data + tar->size + size, 0, padding);
	tar->size += size + padding;
	return result;
}

/* A file can take its new size in its place. If its links or its kind changed, the walk must start again. */
static bool examine_again(struct packer *packer, struct node *node, struct error *error)
{
	const struct node before = *node;

	if (!read_examine(&packer->reader, node, FRAME_EXTENT_LIMIT, error))
		return false;
	if (before.shared ? node->gone || node->inode != before.inode : !node->gone && node->map)
		return fail_changed(node, ERROR_CHANGED, error);
	return true;
}

static bool read_entry(struct packer *packer, struct node *node, struct error *error)
{
	size_t start = packer->tar.size;

	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		struct extent whole = { .size = node->entry.size };

		if (!tar_writer_header(packer->writer, &node->entry, NULL, &packer->tar, error))
			return false;
		if (node->entry.kind != ENTRY_FILE)
			return packer->tar.size <= packer->frame_size + FRAME_SLACK ||
			       fail_changed(node, ERROR_CHANGED, error);

		enum read_result result =
			append_data(packer, node, &(struct extents){ .items = &whole, .count = 1 },
				    tar_padding(whole.size), error);

		if (result != READ_CHANGED)
			return result == READ_DONE;
		packer->tar.size = start;
		if (!examine_again(packer, node, error))
			return false;
		if (node->gone)
			return true;
	}
	return fail_changed(node, ERROR_FAILED, error);
}

/*
 * Once the page cache proves cold, the disk is asked for all the rest at once, rather than for one
 * file at a time.
 */
static bool read_entries(struct packer *packer, struct batch *batch, struct error *error)
{
	long blocks = read_disk_blocks();
	bool cold = false;

	for (size_t i = 0; i < batch->nodes.count; i++) {
		if (!cold && i % COLD_CHECK_INTERVAL == COLD_CHECK_INTERVAL - 1 &&
		    (cold = read_disk_blocks() != blocks))
			for (size_t ahead = i; ahead < batch->nodes.count; ahead++)
				read_ahead(&packer->reader, &batch->nodes.items[ahead]);
		if (!cancel_check(packer->reader.saved_paths->cancel, error) ||
		    !read_entry(packer, &batch->nodes.items[i], error))
			return false;
	}
	return true;
}

/* Other pieces may be on their way already, so this one cannot be read again or left out. */
static bool read_piece(struct packer *packer, struct batch *batch, struct error *error)
{
	struct node *node = &batch->nodes.items[0];
	struct frame_piece *piece = &batch->piece;
	uint64_t end = piece->data_before;

	for (size_t i = 0; i < piece->extents.count; i++)
		end += piece->extents.items[i].size;
	if (batch->kind == FRAME_FIRST_PIECE &&
	    !tar_writer_header(packer->writer, &node->entry, node->map, &packer->tar, error))
		return false;
	piece->data_start = (uint32_t)packer->tar.size;

	enum read_result result = append_data(packer, node, &piece->extents,
					      end == piece->data_total ? tar_padding(end) : 0, error);

	if (result != READ_CHANGED)
		return result == READ_DONE;
	return read_examine(&packer->reader, node, FRAME_EXTENT_LIMIT, error) &&
	       fail_changed(node, node->gone ? ERROR_CHANGED : ERROR_FAILED, error);
}

bool packer_read(struct packer *packer, struct batch *batch, struct error *error)
{
	if (batch->kind == FRAME_END)
		return true;
	if (!buffer_renew(&packer->tar, packer->frame_size + FRAME_SLACK))
		return fail_memory(error);
	return (batch->kind == FRAME_ENTRIES ? read_entries : read_piece)(packer, batch, error);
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
	return frame_pack(frame, packer->compressor, &packer->tar,
			  packer->is_slow ? packer->reader.saved_paths->cancel : NULL, error);
}
