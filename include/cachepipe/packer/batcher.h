/*
 * Cuts the nodes of a walk into batches, each of which becomes one frame. The cuts depend on the tree alone.
 * Between a least and a most size they fall where the hash of a name says, so that after a change to one
 * file they soon fall where they did before.
 */
#pragma once

#include "cachepipe/archive/frame.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/read/read.h"

/* Starts zeroed. A piece has one node. */
struct batch {
	enum frame_kind kind;
	size_t most_weight;
	struct {
		struct node *items;
		size_t count, capacity;
	} nodes;
	struct frame_piece piece;
};

/* Empties a batch for reuse. */
void batcher_clear_batch(struct batch *batch);
void batcher_free_batch(struct batch *batch);

struct batch_rules {
	size_t size; /* The most that a batch weighs. */
	/* May be NULL. Another thread may set this above `size`, and batches are then filled up to it. */
	const _Atomic size_t *larger_size;
	bool links_span_paths; /* A hard link may share an entry of another saved path. */
};

/* Set `rules`, and zero the rest. */
struct batcher {
	struct batch_rules rules;
	struct batch batch; /* The one being filled. */
	size_t weight;
	uint64_t batches;

	bool offered_before;
	size_t extent;              /* Of a file in pieces: the run of data that is next, */
	uint64_t within, data_done; /* and how much of that run and of all are done. */

	const struct saved_path *saved_path;
	struct table inodes; /* Of the files with several links: where `names` has the first. */
	struct buffer names;
};

enum cut {
	CUT_TAKEN,
	CUT_AFTER,  /* Taken, and the batch is complete. */
	CUT_BEFORE, /* The batch is complete, and the node must be offered again. */
	CUT_FAILED,
};

/* Offers the next examined node. One that is taken is left zeroed. */
enum cut batcher_offer(struct batcher *batcher, struct node *node, struct error *error);

/* Swaps the batch for an empty one, and returns its number. */
uint64_t batcher_take(struct batcher *batcher, struct batch *empty);

/* At least the size of a node's entry in tar, if it has no holes. */
uint64_t batcher_weigh(const struct node *node);

/* The bytes of a file that tar stores. */
uint64_t batcher_data_size(const struct node *node);

void batcher_free(struct batcher *batcher);
