#include "save/batch_reader.h"

/* How often a small file is read before it counts as never settling. */
#define READ_ATTEMPTS 5

#define COLD_CHECK_INTERVAL 16

struct taker {
	struct file_reader *reader;
	batch_take_node *take;
	void *context;
};

bool batch_fail_changed(const struct node *node, enum error_kind kind, struct error *error)
{
	return fail(error, kind,
		    "%s changed while it was being saved (stop what writes to it, or use --exclude)",
		    read_path(node));
}

/* A file can take its new size in its place. If its links or its kind changed, the walk must start again. */
static bool examine_again(struct file_reader *reader, struct node *node, struct error *error)
{
	const struct node before = *node;

	if (!read_examine(reader, node, FRAME_EXTENT_LIMIT, error))
		return false;

	/* Other names count on the bytes that it had. Its inode's number may have passed to a new file. */
	if (before.shared || (!node->gone && node->map))
		return batch_fail_changed(node, ERROR_CHANGED, error);
	return true;
}

static bool read_entry(const struct taker *taker, struct node *node, struct error *error)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		enum read_result result = taker->take(taker->context, node, error);

		if (result != READ_CHANGED)
			return result == READ_DONE;
		if (!examine_again(taker->reader, node, error))
			return false;
		if (node->gone)
			return true;
	}
	return batch_fail_changed(node, ERROR_FAILED, error);
}

/*
 * Once the page cache proves cold, the disk is asked for all the rest at once, rather than for one
 * file at a time.
 */
static bool read_entries(const struct taker *taker, struct batch *batch, struct error *error)
{
	long blocks = read_disk_blocks();
	bool cold = false;

	for (size_t i = 0; i < batch->nodes.count; i++) {
		if (!cold && i % COLD_CHECK_INTERVAL == COLD_CHECK_INTERVAL - 1 &&
		    (cold = read_disk_blocks() != blocks))
			for (size_t ahead = i; ahead < batch->nodes.count; ahead++)
				read_ahead(taker->reader, &batch->nodes.items[ahead]);
		if (!cancel_check(taker->reader->saved_paths->cancel, error) ||
		    !read_entry(taker, &batch->nodes.items[i], error))
			return false;
	}
	return true;
}

/* Other pieces may be on their way already, so this one cannot be read again or left out. */
static bool read_piece(const struct taker *taker, struct node *node, struct error *error)
{
	enum read_result result = taker->take(taker->context, node, error);

	if (result != READ_CHANGED)
		return result == READ_DONE;
	if (!read_examine(taker->reader, node, FRAME_EXTENT_LIMIT, error))
		return false;
	return batch_fail_changed(node, node->gone ? ERROR_CHANGED : ERROR_FAILED, error);
}

bool batch_read(struct file_reader *reader, struct batch *batch, batch_take_node *take, void *context,
		struct error *error)
{
	const struct taker taker = { reader, take, context };

	if (batch->kind == FRAME_FIRST_PIECE || batch->kind == FRAME_NEXT_PIECE)
		return read_piece(&taker, &batch->nodes.items[0], error);
	return read_entries(&taker, batch, error);
}
