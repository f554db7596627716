/* Chunks that can be found by their digests. */
#pragma once

#include "cachepipe/archive/incremental/pack.h"
#include "cachepipe/base/slots.h"

/* Starts zeroed. */
struct chunk_index {
	struct chunks chunks;
	struct slots by_digest;
};

/* Takes in what has been appended to `chunks`. Both are false if out of memory. */
bool chunk_index_update(struct chunk_index *index);
bool chunk_index_add(struct chunk_index *index, const struct chunk *chunk);

/* Goes through the chunks that have one digest. */
struct chunk_search {
	const struct chunk_index *index;
	const uint8_t *digest;
	uint64_t probe;
};

struct chunk_search chunk_index_search(const struct chunk_index *index, const uint8_t digest[DIGEST_SIZE]);

/* NULL after the last. */
const struct chunk *chunk_index_next(struct chunk_search *search);

void chunk_index_free(struct chunk_index *index);
