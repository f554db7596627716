/*
 * The local cache keeps frames that were fetched, for other jobs on this agent. It is one directory, in which
 * each file is named by a digest that an archive's index or a manifest has for its bytes.
 *
 * So nothing in it is ever stale, and nothing in it is believed: whoever reads a file holds it to that
 * digest. Any number of jobs and users may share it without a lock on what they read, since a file that has
 * gone or is wrong is simply fetched. No call fails; trouble with the directory is one warning.
 *
 * Every call takes NULL for a cache that has nothing and keeps nothing, and may come from any thread.
 */
#pragma once

#include "cachepipe/base/digest.h"
#include "cachepipe/job/agent.h"

struct local_cache;

/* NULL if the agent has no local cache, or it cannot be used. */
struct local_cache *local_cache_open(const struct agent *agent);

/* Brings the directory within its size. */
void local_cache_close(struct local_cache *cache);

/* Whether it seems to have these bytes, which then count as just used. */
bool local_cache_has(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE], uint64_t size);

/*
 * Removes what has gone unused for longest, to make room for `count` files of `size` bytes together. What
 * this job has used stays. Nothing is written beyond the room that was made.
 */
void local_cache_make_room(struct local_cache *cache, uint64_t size, uint64_t count);

/* Replaces the content of `bytes`, which the caller must check. */
bool local_cache_read(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE], uint64_t size,
		      struct buffer *bytes);
void local_cache_drop_damaged(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE]);

/* Keeps `count` buffers, joined, if there is room. */
void local_cache_write(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE],
		       const struct buffer *pieces, size_t count);

/* What a worker may use, beside its worker group's `transfer`, to fetch one frame that the cache has lost. */
struct store_budget local_cache_refetch_budget(const struct store_budget *transfer);
