#include "save/parallel_walk.h"

#include <stdlib.h>

#include "cachepipe/fs/read/walk.h"

#define CHUNK_NODES 128
#define CHUNKS_A_WORKER 2

struct chunk {
	struct node nodes[CHUNK_NODES];
	size_t count, used;
	bool examined;
};

struct feed {
	struct walk *walk; /* Belongs to whoever set `listing`. */
	size_t ring_size;

	struct gate gate; /* Guards all below, but for a chunk that is listed and not yet examined. */
	bool listing, walked, over;
	uint64_t listed, consumed; /* Chunks. */
	struct cutter cutter;
	struct chunk ring[];
};

struct feed *feed_new(const struct sources *sources, size_t frame_size, unsigned workers,
		      struct cancel *cancel, struct error *error)
{
	size_t ring_size = (size_t)CHUNKS_A_WORKER * workers + 2;
	struct feed *feed = calloc(1, sizeof(*feed) + ring_size * sizeof(struct chunk));

	if (!feed || !(feed->walk = walk_new(sources, error))) {
		free(feed);
		(void)fail_memory(error);
		return NULL;
	}
	feed->ring_size = ring_size;
	feed->cutter.frame_size = frame_size;
	gate_init(&feed->gate, cancel);
	return feed;
}

void feed_free(struct feed *feed)
{
	if (!feed)
		return;
	for (size_t i = 0; i < feed->ring_size; i++)
		for (size_t j = 0; j < feed->ring[i].count; j++)
			read_free_node(&feed->ring[i].nodes[j]);
	gate_destroy(&feed->gate);
	cutter_free(&feed->cutter);
	walk_free(feed->walk);
	free(feed);
}

static bool list(struct walk *walk, struct chunk *chunk, struct error *error)
{
	for (chunk->count = chunk->used = 0; chunk->count < CHUNK_NODES; chunk->count++) {
		if (!walk_next(walk, &chunk->nodes[chunk->count], error))
			return false;
		if (!chunk->nodes[chunk->count].entry.name)
			break;
	}
	return true;
}

static bool examine(struct reader *reader, struct chunk *chunk, struct error *error)
{
	for (size_t i = 0; i < chunk->count; i++)
		if (!chunk->nodes[i].examined &&
		    !read_examine(reader, &chunk->nodes[i], FRAME_EXTENT_LIMIT, error))
			return false;
	return true;
}

/* Entered and left with the lock held. A failure leaves the chunk unfinished, so that nobody gets past it. */
static bool add_chunk(struct feed *feed, struct reader *reader, struct error *error)
{
	struct chunk *chunk = &feed->ring[feed->listed++ % feed->ring_size];

	feed->listing = true;
	gate_unlock(&feed->gate);

	bool ok = list(feed->walk, chunk, error);

	gate_lock(&feed->gate);
	if (!ok)
		return false;
	feed->listing = false;
	feed->walked = chunk->count < CHUNK_NODES;
	gate_broadcast(&feed->gate);
	gate_unlock(&feed->gate);

	ok = examine(reader, chunk, error);

	gate_lock(&feed->gate);
	chunk->examined = ok;
	gate_broadcast(&feed->gate);
	return ok;
}

/* Offers the cutter what has been examined, until a batch is complete. CUT_TAKEN if it needs more. */
static enum cut cut(struct feed *feed, struct error *error)
{
	while (feed->consumed < feed->listed) {
		struct chunk *chunk = &feed->ring[feed->consumed % feed->ring_size];

		if (!chunk->examined)
			break;
		while (chunk->used < chunk->count) {
			enum cut result = cutter_offer(&feed->cutter, &chunk->nodes[chunk->used], error);

			if (result == CUT_FAILED) {
				chunk->examined = false;
				return result;
			}
			chunk->used += result != CUT_BEFORE;
			if (result != CUT_TAKEN)
				return result;
		}
		chunk->examined = false;
		feed->consumed++;
		gate_broadcast(&feed->gate);
	}
	return CUT_TAKEN;
}

static bool can_list(const struct feed *feed)
{
	return !feed->listing && !feed->walked && feed->listed - feed->consumed < feed->ring_size;
}

static bool is_drained(const struct feed *feed)
{
	return feed->walked && feed->consumed == feed->listed;
}

static bool next_locked(struct feed *feed, struct reader *reader, struct batch *batch, uint64_t *number,
			struct error *error)
{
	for (enum cut result;
	     (result = cut(feed, error)) != CUT_AFTER && result != CUT_BEFORE && !is_drained(feed);) {
		if (result == CUT_FAILED || !cancel_check(feed->gate.cancel, error))
			return false;
		if (!can_list(feed))
			gate_wait(&feed->gate);
		else if (!add_chunk(feed, reader, error))
			return false;
	}
	*number = feed->over ? FEED_OVER : cutter_take(&feed->cutter, batch);
	if (batch->nodes.count == 0) {
		batch->kind = FRAME_END;
		feed->over = true;
	}
	return true;
}

bool feed_next(struct feed *feed, struct reader *reader, struct batch *batch, uint64_t *number,
	       struct error *error)
{
	gate_lock(&feed->gate);

	bool ok = next_locked(feed, reader, batch, number, error);

	gate_unlock(&feed->gate);
	if (!ok)
		cancel_raise(feed->gate.cancel, error);
	return ok;
}

bool feed_bound(const struct sources *sources, uint64_t *bound, struct error *error)
{
	struct sources quiet = *sources;
	struct reader reader = { .sources = &quiet };
	struct walk *walk = walk_new(&quiet, error);
	struct node node;
	bool ok = walk, more = true;
	uint64_t total = 0;

	quiet.warnings = NULL;
	while (ok && more && (ok = cancel_check(sources->cancel, error) && walk_next(walk, &node, error))) {
		more = node.entry.name;
		ok = !more || node.examined || read_examine(&reader, &node, FRAME_EXTENT_LIMIT, error);
		total += ok && more ? cutter_weigh(&node) : 0;
		read_free_node(&node);
	}
	read_close(&reader);
	walk_free(walk);

	/* For what zstd adds to data that it cannot shrink, the descriptors and the index. */
	*bound = total + total / 16 + MIB;
	return ok;
}
