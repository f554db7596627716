#include "save/incremental/chunk_index.h"

#include <stdlib.h>
#include <string.h>

static uint64_t hash_of(const uint8_t digest[DIGEST_SIZE])
{
	uint64_t hash;

	memcpy(&hash, digest, sizeof(hash));
	return hash;
}

static uint64_t hash_of_chunk(const void *context, uint32_t number)
{
	const struct chunks *chunks = context;

	return hash_of(chunks->items[number].digest);
}

bool chunk_index_update(struct chunk_index *index)
{
	while (index->by_digest.count < index->chunks.count)
		if (!slots_add(&index->by_digest, hash_of_chunk, &index->chunks))
			return false;
	return true;
}

bool chunk_index_add(struct chunk_index *index, const struct chunk *chunk)
{
	if (!array_grow(&index->chunks))
		return false;
	index->chunks.items[index->chunks.count++] = *chunk;
	return chunk_index_update(index);
}

struct chunk_search chunk_index_search(const struct chunk_index *index, const uint8_t digest[DIGEST_SIZE])
{
	return (struct chunk_search){ index, digest, hash_of(digest) };
}

const struct chunk *chunk_index_next(struct chunk_search *search)
{
	const struct chunk_index *index = search->index;
	uint32_t number;

	while (slots_next(&index->by_digest, &search->probe, &number))
		if (memcmp(index->chunks.items[number].digest, search->digest, DIGEST_SIZE) == 0)
			return &index->chunks.items[number];
	return NULL;
}

void chunk_index_free(struct chunk_index *index)
{
	free(index->chunks.items);
	slots_free(&index->by_digest);
	*index = (struct chunk_index){ 0 };
}
