#include "save/scan.h"

#include <stdlib.h>

#include "cachepipe/fs/read/walk.h"

#define HANDFUL_NODES 128
#define HANDFULS_A_WORKER 2

struct handful {
	struct node nodes[HANDFUL_NODES];
	size_t count, used;
	bool examined;
};

struct parallel_walk {
	struct walk *walk; /* Belongs to whoever set `listing`. */
	size_t ring_size;

	struct gate gate; /* Guards all below, but for a handful that is listed and not yet examined. */
	bool listing, walked, over;
	uint64_t listed, consumed; /* Handfuls. */
	struct batcher batcher;
	struct handful ring[];
};

struct parallel_walk *parallel_walk_new(const struct saved_paths *saved_paths, struct batch_rules rules,
					unsigned workers, struct cancel *cancel, struct error *error)
{
	size_t ring_size = (size_t)HANDFULS_A_WORKER * workers + 2 + rules.names_ahead / HANDFUL_NODES;
	struct parallel_walk *parallel_walk =
		calloc(1, sizeof(*parallel_walk) + ring_size * sizeof(struct handful));

	if (!parallel_walk || !(parallel_walk->walk = walk_new(saved_paths, error))) {
		free(parallel_walk);
		(void)fail_memory(error);
		return NULL;
	}
	parallel_walk->ring_size = ring_size;
	parallel_walk->batcher.rules = rules;
	gate_init(&parallel_walk->gate, cancel);
	return parallel_walk;
}

void parallel_walk_free(struct parallel_walk *parallel_walk)
{
	if (!parallel_walk)
		return;
	for (size_t i = 0; i < parallel_walk->ring_size; i++)
		for (size_t j = 0; j < parallel_walk->ring[i].count; j++)
			read_free_node(&parallel_walk->ring[i].nodes[j]);
	gate_destroy(&parallel_walk->gate);
	batcher_free(&parallel_walk->batcher);
	walk_free(parallel_walk->walk);
	free(parallel_walk);
}

static bool list(struct walk *walk, struct handful *handful, struct error *error)
{
	for (handful->count = handful->used = 0; handful->count < HANDFUL_NODES; handful->count++) {
		if (!walk_next(walk, &handful->nodes[handful->count], error))
			return false;
		if (!handful->nodes[handful->count].entry.name)
			break;
	}
	return true;
}

static bool examine(struct file_reader *reader, struct handful *handful, struct error *error)
{
	for (size_t i = 0; i < handful->count; i++)
		if (!handful->nodes[i].examined &&
		    !read_examine(reader, &handful->nodes[i], FRAME_EXTENT_LIMIT, error))
			return false;
	return true;
}

/*
 * Entered and left with the lock held. A failure leaves the handful unfinished, so that nobody gets past it.
 */
static bool add_handful(struct parallel_walk *parallel_walk, struct file_reader *reader, struct error *error)
{
	struct handful *handful = &parallel_walk->ring[parallel_walk->listed++ % parallel_walk->ring_size];

	parallel_walk->listing = true;
	gate_unlock(&parallel_walk->gate);

	bool ok = list(parallel_walk->walk, handful, error);

	gate_lock(&parallel_walk->gate);
	if (!ok)
		return false;
	parallel_walk->listing = false;
	parallel_walk->walked = handful->count < HANDFUL_NODES;
	gate_broadcast(&parallel_walk->gate);
	gate_unlock(&parallel_walk->gate);

	ok = examine(reader, handful, error);

	gate_lock(&parallel_walk->gate);
	handful->examined = ok;
	gate_broadcast(&parallel_walk->gate);
	return ok;
}

/* Offers the batcher what has been examined, until a batch is complete. CUT_TAKEN if it needs more. */
static enum cut cut(struct parallel_walk *parallel_walk, struct error *error)
{
	while (parallel_walk->consumed < parallel_walk->listed) {
		struct handful *handful =
			&parallel_walk->ring[parallel_walk->consumed % parallel_walk->ring_size];

		if (!handful->examined)
			break;
		while (handful->used < handful->count) {
			enum cut result =
				batcher_offer(&parallel_walk->batcher, &handful->nodes[handful->used], error);

			if (result == CUT_FAILED) {
				handful->examined = false;
				return result;
			}
			handful->used += result != CUT_BEFORE;
			if (result != CUT_TAKEN)
				return result;
		}
		handful->examined = false;
		parallel_walk->consumed++;
		gate_broadcast(&parallel_walk->gate);
	}
	return CUT_TAKEN;
}

static bool can_list(const struct parallel_walk *parallel_walk)
{
	return !parallel_walk->listing && !parallel_walk->walked &&
	       parallel_walk->listed - parallel_walk->consumed < parallel_walk->ring_size;
}

static bool is_drained(const struct parallel_walk *parallel_walk)
{
	return parallel_walk->walked && parallel_walk->consumed == parallel_walk->listed;
}

static bool next_locked(struct parallel_walk *parallel_walk, struct file_reader *reader, struct batch *batch,
			uint64_t *number, struct error *error)
{
	for (enum cut result; (result = cut(parallel_walk, error)) != CUT_AFTER && result != CUT_BEFORE &&
			      !is_drained(parallel_walk);) {
		if (result == CUT_FAILED || !cancel_check(parallel_walk->gate.cancel, error))
			return false;
		if (!can_list(parallel_walk))
			gate_wait(&parallel_walk->gate);
		else if (!add_handful(parallel_walk, reader, error))
			return false;
	}
	*number = parallel_walk->over ? PARALLEL_WALK_OVER : batcher_take(&parallel_walk->batcher, batch);
	if (batch->nodes.count == 0) {
		batch->kind = FRAME_END;
		parallel_walk->over = true;
	}
	return true;
}

bool parallel_walk_next(struct parallel_walk *parallel_walk, struct file_reader *reader, struct batch *batch,
			uint64_t *number, struct error *error)
{
	gate_lock(&parallel_walk->gate);

	bool ok = next_locked(parallel_walk, reader, batch, number, error);

	gate_unlock(&parallel_walk->gate);
	if (!ok)
		cancel_raise(parallel_walk->gate.cancel, error);
	return ok;
}

bool parallel_walk_ahead(struct parallel_walk *parallel_walk, struct file_reader *reader,
			 const atomic_bool *stop, struct error *error)
{
	bool ok = true;

	gate_lock(&parallel_walk->gate);
	while (ok && !*stop && (parallel_walk->listing || can_list(parallel_walk))) {
		ok = cancel_check(parallel_walk->gate.cancel, error);
		if (ok && parallel_walk->listing)
			gate_wait(&parallel_walk->gate);
		else if (ok)
			ok = add_handful(parallel_walk, reader, error);
	}
	gate_unlock(&parallel_walk->gate);
	return ok;
}

bool parallel_walk_bound(const struct saved_paths *saved_paths, uint64_t *bound, struct error *error)
{
	struct saved_paths quiet = *saved_paths;
	struct file_reader reader = { .saved_paths = &quiet };
	struct walk *walk = walk_new(&quiet, error);
	struct node node;
	bool ok = walk, more = true;
	uint64_t total = 0;

	quiet.warnings = NULL;
	quiet.watch = NULL;
	while (ok && more &&
	       (ok = cancel_check(saved_paths->cancel, error) && walk_next(walk, &node, error))) {
		more = node.entry.name;
		ok = !more || node.examined || read_examine(&reader, &node, FRAME_EXTENT_LIMIT, error);
		total += ok && more ? batcher_weigh(&node) : 0;
		read_free_node(&node);
	}
	read_close(&reader);
	walk_free(walk);

	/* For what zstd adds to data that it cannot shrink, the descriptors and the index. */
	*bound = total + total / 16 + MIB;
	return ok;
}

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
