/*
 * What a save can build on: the packs of its parent, then those that it has uploaded itself, and their
 * chunks.
 *
 * A frame is *retired* when it is lost, too old or too empty. Nothing is found in it any more, so whatever
 * the tree still needs of it is uploaded again from the files.
 */
#pragma once

#include "cachepipe/archive/incremental/pack.h"
#include "cachepipe/base/slots.h"
#include "cachepipe/job/state.h"

/* Chunks that can be found by their digests. Starts zeroed. */
struct chunk_index {
	struct chunks chunks;
	struct slots by_digest;
};

/* Adds a chunk, and returns false if the index cannot grow. */
bool chunk_index_add(struct chunk_index *index, const struct chunk *chunk);

/* A chunk with this digest, or NULL. */
const struct chunk *chunk_index_find(const struct chunk_index *index, const uint8_t digest[DIGEST_SIZE]);

void chunk_index_free(struct chunk_index *index);

/* Starts zeroed. While the tree is read, only the marks on its chunks change. */
struct inventory {
	struct pack_set set;
	struct chunk_index index; /* The chunks are in the order of their frames. */
	size_t parent_packs, parent_frames;
};

/* Appends the packs of another set, whose frames are renumbered to follow. False means out of memory. */
bool inventory_add_packs(struct inventory *inventory, const struct pack_set *set);

/* Takes over the chunks of the packs that were added last. False means out of memory. */
bool inventory_take_chunks(struct inventory *inventory, struct chunk_index *added);

void inventory_retire_pack(struct inventory *inventory, size_t number);

/* Gets ready for a pass over the tree, and drops from `known` the files that the inventory cannot supply. */
bool inventory_begin_pass(struct inventory *inventory, struct state *known, struct error *error);

/* The stored chunk with this digest, or NULL. Any thread may ask. */
const struct chunk *inventory_find(const struct inventory *inventory, const uint8_t digest[DIGEST_SIZE]);

/* Marks the chunks of a run as used. One thread at a time. */
void inventory_mark(struct inventory *inventory, const struct run *run);

/* Makes the used frames those with a marked chunk. */
void inventory_end_pass(struct inventory *inventory);

void inventory_free(struct inventory *inventory);
