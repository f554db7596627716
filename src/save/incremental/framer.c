#include "save/incremental/framer.h"

void framer_free_frame(struct raw_frame *frame)
{
	buffer_free(&frame->data);
	buffer_free(&frame->table);
}

static bool append_chunk(struct framer *framer, struct chunk *chunk, const uint8_t *data, struct error *error)
{
	struct raw_frame *frame = &framer->filling;

	chunk->frame = framer->first_frame + (uint32_t)frame->number;
	chunk->offset = (uint32_t)frame->data.size;
	chunk->is_used = true;
	if (frame->data.size == 0 && !buffer_renew(&frame->data, framer->frame_size + 1))
		return fail_memory(error);
	if (!buffer_append(&frame->data, data, chunk->size) || !chunk_index_add(&framer->placed, chunk))
		return fail_memory(error);
	frame->chunk_count++;
	return pack_encode_table(chunk, 1, &frame->table, error);
}

static enum framed place_part(struct framer *framer, struct chunk *part, const uint8_t *data,
			      struct error *error)
{
	struct chunk_search search = chunk_index_search(&framer->placed, part->digest);
	const struct chunk *twin = chunk_index_next(&search);
	size_t filled = framer->filling.data.size;

	if (twin) {
		*part = *twin;
		return FRAMED_ALL;
	}
	if (filled > 0 && filled + part->size > framer->frame_size)
		return FRAMED_FULL;
	return append_chunk(framer, part, data + part->offset, error) ? FRAMED_ALL : FRAMED_FAILED;
}

enum framed framer_place(struct framer *framer, struct hashed_batch *hashed, struct error *error)
{
	for (; framer->next_part < hashed->parts.count; framer->next_part++) {
		struct chunk *part = &hashed->parts.items[framer->next_part];
		enum framed result = part->frame == PART_IS_NEW
					     ? place_part(framer, part, hashed->data.data, error)
					     : FRAMED_ALL;

		if (result != FRAMED_ALL)
			return result;
	}
	framer->next_part = 0;
	return FRAMED_ALL;
}

void framer_take(struct framer *framer, struct raw_frame *spent)
{
	const struct raw_frame full = framer->filling;

	framer->filling =
		(struct raw_frame){ .number = full.number + 1, .data = spent->data, .table = spent->table };
	framer->filling.data.size = framer->filling.table.size = 0;
	*spent = full;
}

void framer_free(struct framer *framer)
{
	chunk_index_free(&framer->placed);
	framer_free_frame(&framer->filling);
}
