#include "save/incremental/inventory.h"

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

/* Takes in what has been appended to `chunks`. */
static bool chunk_index_update(struct chunk_index *index)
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

/* The next chunk with this digest, or NULL. `probe` starts as the digest's hash. */
static const struct chunk *next_with_digest(const struct chunk_index *index,
					    const uint8_t digest[DIGEST_SIZE], uint64_t *probe)
{
	for (uint32_t number; slots_next(&index->by_digest, probe, &number);)
		if (memcmp(index->chunks.items[number].digest, digest, DIGEST_SIZE) == 0)
			return &index->chunks.items[number];
	return NULL;
}

const struct chunk *chunk_index_find(const struct chunk_index *index, const uint8_t digest[DIGEST_SIZE])
{
	uint64_t probe = hash_of(digest);

	return next_with_digest(index, digest, &probe);
}

void chunk_index_free(struct chunk_index *index)
{
	free(index->chunks.items);
	slots_free(&index->by_digest);
	*index = (struct chunk_index){ 0 };
}

bool inventory_add_packs(struct inventory *inventory, const struct pack_set *set)
{
	struct pack_set *all = &inventory->set;
	uint32_t packs_before = (uint32_t)all->packs.count, frames_before = (uint32_t)all->frames.count;

	for (size_t i = 0; i < set->frames.count; i++) {
		if (!array_grow(&all->frames))
			return false;
		all->frames.items[all->frames.count] = set->frames.items[i];
		all->frames.items[all->frames.count++].pack += packs_before;
	}
	for (size_t i = 0; i < set->packs.count; i++) {
		if (!array_grow(&all->packs))
			return false;
		all->packs.items[all->packs.count] = set->packs.items[i];
		all->packs.items[all->packs.count++].first_frame += frames_before;
	}
	return true;
}

bool inventory_take_chunks(struct inventory *inventory, struct chunk_index *added)
{
	struct chunks *all = &inventory->index.chunks;

	if (all->count == 0) {
		chunk_index_free(&inventory->index);
		inventory->index = *added;
		*added = (struct chunk_index){ 0 };
	}
	for (size_t i = 0; i < added->chunks.count; i++) {
		if (!array_grow(all))
			return false;
		all->items[all->count++] = added->chunks.items[i];
	}
	chunk_index_free(added);
	return true;
}

void inventory_retire_pack(struct inventory *inventory, size_t number)
{
	const struct pack *pack = &inventory->set.packs.items[number];

	for (uint32_t i = 0; i < pack->frame_count; i++)
		inventory->set.frames.items[pack->first_frame + i].is_retired = true;
}

static bool can_supply(const void *context, const struct run *run)
{
	const struct inventory *inventory = context;
	size_t count;

	return !inventory->set.frames.items[run->frame].is_retired &&
	       pack_chunks_of(&inventory->index.chunks, run, &count) != NULL;
}

bool inventory_begin_pass(struct inventory *inventory, struct state *known, struct error *error)
{
	struct chunks *chunks = &inventory->index.chunks;

	for (size_t i = 0; i < chunks->count; i++)
		chunks->items[i].is_used = false;
	state_keep_files(known, can_supply, inventory);
	return chunk_index_update(&inventory->index) || fail_memory(error);
}

/* A chunk may be stored twice. The copy in a frame that is fetched anyway is best, and then the newer one. */
static bool is_better(const struct pack_set *set, const struct chunk *chunk, const struct chunk *other)
{
	bool is_used = set->frames.items[chunk->frame].is_used;

	if (is_used != set->frames.items[other->frame].is_used)
		return is_used;
	return chunk->frame > other->frame;
}

const struct chunk *inventory_find(const struct inventory *inventory, const uint8_t digest[DIGEST_SIZE])
{
	uint64_t probe = hash_of(digest);
	const struct pack_set *set = &inventory->set;
	const struct chunk *best = NULL;

	for (const struct chunk *chunk; (chunk = next_with_digest(&inventory->index, digest, &probe));)
		if (!set->frames.items[chunk->frame].is_retired && (!best || is_better(set, chunk, best)))
			best = chunk;
	return best;
}

void inventory_mark(struct inventory *inventory, const struct run *run)
{
	struct chunks *chunks = &inventory->index.chunks;
	size_t count;
	const struct chunk *first = pack_chunks_of(chunks, run, &count);

	for (size_t i = 0; first && i < count; i++)
		chunks->items[(size_t)(first - chunks->items) + i].is_used = true;
}

void inventory_end_pass(struct inventory *inventory)
{
	const struct chunks *chunks = &inventory->index.chunks;
	struct pack_set *set = &inventory->set;

	for (size_t i = 0; i < set->frames.count; i++)
		set->frames.items[i].is_used = false;
	for (size_t i = 0; i < chunks->count; i++)
		set->frames.items[chunks->items[i].frame].is_used |= chunks->items[i].is_used;
}

void inventory_free(struct inventory *inventory)
{
	pack_set_free(&inventory->set);
	chunk_index_free(&inventory->index);
}
