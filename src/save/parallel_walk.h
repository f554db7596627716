/*
 * Feeds batches to the workers of a save, who do the walk themselves whenever no batch is ready: one at a
 * time lists a chunk of names, all examine chunks at once, and the chunks are cut into batches in order.
 */
#pragma once

#include "save/batcher.h"

struct feed;

struct feed *feed_new(const struct sources *sources, size_t frame_size, unsigned workers,
		      struct cancel *cancel, struct error *error);
void feed_free(struct feed *feed);

/*
 * Swaps the empty `batch` for the next one, and gives its number. After the last, every caller gets one of
 * kind FRAME_END, and all but the first of them the number FEED_OVER. A failure cancels the job.
 */
#define FEED_OVER UINT64_MAX
bool feed_next(struct feed *feed, struct reader *reader, struct batch *batch, uint64_t *number,
	       struct error *error);

/* Walks the sources once more, alone, for a size that their archive cannot pass. */
bool feed_bound(const struct sources *sources, uint64_t *bound, struct error *error);
