/* Gathers new chunks into frames, in the order of the tree, each chunk once. */
#pragma once

#include "save/incremental/hasher.h"

/* A frame before it is compressed. Starts zeroed, and can be reused. */
struct raw_frame {
	uint64_t number; /* From 0 in each pass. */
	bool is_last;    /* Only this one may be empty. */
	struct buffer data;
	struct buffer table; /* Its rows in the pack's table. */
	uint32_t chunk_count;
};

void framer_free_frame(struct raw_frame *frame);

/* Set the first two, and zero the rest. */
struct framer {
	size_t frame_size;    /* A frame passes it only by being one chunk. */
	uint32_t first_frame; /* The number that frame 0 will have in the inventory. */

	struct chunk_index placed;
	struct raw_frame filling;
	size_t next_part; /* Of a batch that has been begun. */
};

enum framed {
	FRAMED_ALL,  /* Every part of the batch has its place. */
	FRAMED_FULL, /* The frame must be taken, and the batch offered again. */
	FRAMED_FAILED,
};

/* Gives each new part of a batch its frame and its offset there. */
enum framed framer_place(struct framer *framer, struct hashed_batch *hashed, struct error *error);

/* Swaps the frame that was being filled for a spent one. */
void framer_take(struct framer *framer, struct raw_frame *spent);

void framer_free(struct framer *framer);
