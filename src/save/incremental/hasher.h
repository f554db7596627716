/*
 * One worker's first part of an incremental save: from a batch to the places of its bytes, or to new chunks.
 */
#pragma once

#include "cachepipe/measure/ledger.h"
#include "save/batcher.h"
#include "save/incremental/inventory.h"

/* The most that a batch weighs. The smallest piece of a file must still reach to a seam; see chunker.h. */
#define HASHER_BATCH_SIZE (4 * MIB)

/* As the `frame` of a part: it is a chunk that the inventory lacks, and its `offset` is in `data`. */
#define PART_IS_NEW UINT32_MAX

/* Starts zeroed, and can be reused. */
struct hashed_batch {
	struct batch batch;
	struct chunks parts; /* The data of its files, in order. Only the new parts have digests. */
	size_t *part_ends;   /* For each node that is not gone, where its parts end. */
	struct buffer data;
};

void hasher_free_batch(struct hashed_batch *hashed);

/* Set the first three, and zero the rest. */
struct hasher {
	struct file_reader reader;
	const struct inventory *inventory;
	const struct state *known; /* The files that need not be read. */

	/* Of the call in progress. */
	struct hashed_batch *hashed;
	struct ledger *ledger;
};

/* Fills in the rest of `hashed` from its `batch`. */
bool hasher_hash(struct hasher *hasher, struct hashed_batch *hashed, struct ledger *ledger,
		 struct error *error);

struct stamp hasher_stamp(const struct node *node);
