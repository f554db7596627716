/*
 * One worker's first part of an incremental save: from a batch to the places of its bytes, or to new chunks.
 */
#pragma once

#include "save/incremental/inventory.h"
#include "save/scan.h"

/* The most that a batch weighs. The smallest piece of a file must still reach to a seam; see chunker.h. */
#define HASHER_BATCH_SIZE (4 * MIB)

/* As the `frame` of a part: it is a chunk that the inventory lacks, and its `offset` is in `data`. */
#define PART_IS_NEW UINT32_MAX

/* Starts zeroed, and can be reused. */
struct hashed_batch {
	struct batch *batch; /* The scan's. */
	struct chunks parts; /* The data of its files, in order. Only the new parts have digests. */
	size_t *part_ends;   /* For each node that is not gone, where its parts end. */
	struct buffer data;
};

void hasher_free_batch(struct hashed_batch *hashed);

/* Fills `hashed` in from the worker's batch. The files that are `known` need not be read. */
bool hasher_hash(struct scan_worker *worker, const struct inventory *inventory, const struct state *known,
		 struct hashed_batch *hashed, struct error *error);

struct stamp hasher_stamp(const struct node *node);
