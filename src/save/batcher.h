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
	struct {
		struct node *items;
		size_t count, capacity;
	} nodes;
	struct frame_piece piece;
};

/* Empties a batch for reuse. */
void cutter_clear_batch(struct batch *batch);
void cutter_free_batch(struct batch *batch);

/* Set `frame_size`, and zero the rest. */
struct cutter {
	size_t frame_size;
	struct batch batch; /* The one being filled. */
	size_t weight;
	uint64_t batches;

	bool offered_before;
	size_t extent;              /* Of a file in pieces: the run of data that is next, */
	uint64_t within, data_done; /* and how much of that run and of all are done. */

	const struct source *source;
	struct table inodes; /* Of the source's files with several links: where `names` has the first. */
	struct buffer names;
};

enum cut {
	CUT_TAKEN,
	CUT_AFTER,  /* Taken, and the batch is complete. */
	CUT_BEFORE, /* The batch is complete, and the node must be offered again. */
	CUT_FAILED,
};

/* Offers the next examined node. One that is taken is left zeroed. */
enum cut cutter_offer(struct cutter *cutter, struct node *node, struct error *error);

/* Swaps the batch for an empty one, and returns its number. */
uint64_t cutter_take(struct cutter *cutter, struct batch *empty);

/* At least the size of a node's entry in tar, if it has no holes. */
uint64_t cutter_weigh(const struct node *node);

/* The bytes of a file that tar stores. */
uint64_t cutter_data_size(const struct node *node);

void cutter_free(struct cutter *cutter);
