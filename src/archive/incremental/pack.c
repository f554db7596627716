#include "cachepipe/archive/incremental/pack.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"

#define fail_pack(error, pack, what)                                                                         \
	fail(error, ERROR_CORRUPT, "the pack %s is damaged: %s", (pack)->name, what)

bool pack_is_used(const struct pack_set *set, const struct pack *pack)
{
	for (uint32_t i = 0; i < pack->frame_count; i++)
		if (set->frames.items[pack->first_frame + i].is_used)
			return true;
	return false;
}

void pack_set_free(struct pack_set *set)
{
	free(set->packs.items);
	free(set->frames.items);
	*set = (struct pack_set){ 0 };
}

bool runs_add(struct runs *runs, struct run run)
{
	struct run *last = runs->count > 0 ? &runs->items[runs->count - 1] : NULL;

	if (last && last->frame == run.frame && last->offset + last->size == run.offset) {
		last->size += run.size;
		return true;
	}
	if (!array_grow(runs))
		return false;
	runs->items[runs->count++] = run;
	return true;
}

bool pack_check_frame(const struct pack_set *set, uint32_t number, const uint8_t *packed, struct error *error)
{
	const struct pack_frame *frame = &set->frames.items[number];
	uint8_t digest[DIGEST_SIZE];

	if (!digest_of(packed, frame->packed_size, digest, error))
		return false;
	if (memcmp(digest, frame->digest, DIGEST_SIZE) != 0)
		return fail_pack(error, &set->packs.items[frame->pack], "a frame fails its SHA-256");
	return true;
}

bool pack_unpack_frame(const struct pack_set *set, uint32_t number, const uint8_t *packed,
		       ZSTD_DCtx *decompressor, struct buffer *data, struct error *error)
{
	const struct pack_frame *frame = &set->frames.items[number];
	const struct pack *pack = &set->packs.items[frame->pack];

	if (!pack_check_frame(set, number, packed, error))
		return false;
	if (!buffer_renew(data, frame->size))
		return fail_memory(error);
	if (ZSTD_decompressDCtx(decompressor, data->data, frame->size, packed, frame->packed_size) !=
	    frame->size)
		return fail_pack(error, pack, "a frame does not decompress to its size");
	data->size = frame->size;
	return true;
}

bool pack_encode_table(const struct chunk *chunks, size_t count, struct buffer *out, struct error *error)
{
	struct wire_out wire = { .buffer = out };

	for (size_t i = 0; i < count; i++) {
		wire_put_varint(&wire, (uint64_t)chunks[i].size << 1 | chunks[i].is_dense);
		wire_put_bytes(&wire, chunks[i].digest, DIGEST_SIZE);
	}
	return !wire.failed || fail_memory(error);
}

static void decode_frame_chunks(struct wire_in *in, const struct pack_frame *frame, uint32_t number,
				struct chunks *chunks)
{
	uint32_t offset = 0;

	for (uint32_t i = 0; i < frame->chunk_count && !in->malformed; i++) {
		uint64_t code = wire_get_varint(in), size = code >> 1;
		struct chunk chunk = {
			.frame = number, .offset = offset, .size = (uint32_t)size, .is_dense = code & 1
		};

		wire_get_bytes(in, chunk.digest, DIGEST_SIZE);
		if (size == 0 || size > frame->size - offset)
			in->malformed = true;
		else if (array_grow(chunks))
			chunks->items[chunks->count++] = chunk;
		else
			in->out_of_memory = true;
		offset += chunk.size;
	}
	if (offset != frame->size)
		in->malformed = true;
}

bool pack_decode_table(const struct pack_set *set, uint32_t number, const struct buffer *table,
		       struct chunks *chunks, struct error *error)
{
	const struct pack *pack = &set->packs.items[number];
	struct wire_in in = { .at = table->data, .left = table->size };
	uint8_t digest[DIGEST_SIZE];

	if (!digest_of(table->data, table->size, digest, error))
		return false;
	if (memcmp(digest, pack->table_digest, DIGEST_SIZE) != 0)
		return fail_pack(error, pack, "its table fails its SHA-256");
	for (uint32_t i = pack->first_frame; i < pack->first_frame + pack->frame_count; i++)
		decode_frame_chunks(&in, &set->frames.items[i], i, chunks);
	if (in.out_of_memory)
		return fail_memory(error);
	if (in.malformed || in.left > 0)
		return fail_pack(error, pack, "its table does not describe its frames");
	return true;
}

static int compare_places(const void *left, const void *right)
{
	const struct chunk *a = left, *b = right;

	if (a->frame != b->frame)
		return a->frame < b->frame ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

const struct chunk *pack_chunks_of(const struct chunks *table, const struct run *run, size_t *count)
{
	const struct chunk wanted = { .frame = run->frame, .offset = run->offset };
	const struct chunk *first =
		table->count ? bsearch(&wanted, table->items, table->count, sizeof(wanted), compare_places)
			     : NULL;
	uint64_t size = 0;

	if (!first)
		return NULL;

	size_t available = table->count - (size_t)(first - table->items);

	for (*count = 0; size < run->size && *count < available && first[*count].frame == run->frame;
	     ++*count)
		size += first[*count].size;
	return size == run->size ? first : NULL;
}
