#include "cachepipe/job/pack_stream.h"

#include <stdlib.h>

#include "cachepipe/base/memory.h"

struct pack_part pack_part_of_frame(const struct pack_set *set, uint32_t number)
{
	const struct pack_frame *frame = &set->frames.items[number];

	return (struct pack_part){ frame->pack, number, frame->offset, frame->packed_size, frame->digest };
}

struct pack_part pack_part_of_table(const struct pack_set *set, uint32_t number)
{
	const struct pack *pack = &set->packs.items[number];

	return (struct pack_part){ number, number, pack->table_offset, pack->size - pack->table_offset,
				   pack->table_digest };
}

bool pack_parts_add(struct pack_parts *parts, struct pack_part part, struct error *error)
{
	if (!array_grow(parts))
		return fail_memory(error);
	parts->items[parts->count++] = part;
	return true;
}

bool pack_stream_open(struct pack_stream *stream, const struct pack_part *parts, size_t count,
		      const struct store_budget *budget, struct cancel *cancel, const struct ledger *ledger,
		      struct error *error)
{
	const struct pack_set *set = stream->set;

	if (count == 0)
		return true;
	packs_list_stores(stream->agent, stream->holder, &stream->stores);
	if (stream->stores.count == 0)
		return fail(
			error, ERROR_FAILED,
			"it is an incremental cache, whose files are in the packs of its store (restore it "
			"by its key from there, or make an archive of it with cachepipe export)");
	stream->objects = memory_new(set->packs.count, sizeof(*stream->objects));
	for (size_t i = 0; i < set->packs.count; i++)
		stream->objects[i] =
			(struct gather_object){ set->packs.items[i].name, set->packs.items[i].size };

	AUTO_FREE struct gather_range *ranges = memory_new(count, sizeof(*ranges));

	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct gather_range){ parts[i].pack, parts[i].offset,
						   parts[i].offset + parts[i].size };

	const struct gather_plan plan = { .stores = stream->stores.items,
					  .store_count = stream->stores.count,
					  .objects = stream->objects,
					  .object_count = set->packs.count,
					  .ranges = ranges,
					  .range_count = count };

	stream->gather = gather_open(&plan, budget, cancel, ledger, error);
	return stream->gather != NULL;
}

enum pack_result pack_stream_read(struct pack_stream *stream, const struct pack_part *part,
				  struct buffer *bytes, struct ledger *ledger, struct error *error)
{
	size_t size = (size_t)part->size;

	if (!buffer_renew(bytes, size)) {
		(void)fail_memory(error);
		return PACK_FAILED;
	}

	enum store_result result =
		gather_read(stream->gather, bytes->data, size, &bytes->size, ledger, error);

	if (result == STORE_MISSING) {
		stream->faulty_pack = gather_missing(stream->gather);
		return gather_met_damage(stream->gather) ? PACK_DAMAGED : PACK_LOST;
	}
	if (result != STORE_OK)
		return PACK_FAILED;
	if (bytes->size < size) {
		stream->faulty_pack = part->pack;
		packs_fail_lost(stream->objects[part->pack].key, error);
		return PACK_LOST;
	}
	return PACK_READ;
}

void pack_stream_close(struct pack_stream *stream)
{
	gather_close(stream->gather);
	free(stream->objects);
	free(stream->stores.items);
	*stream =
		(struct pack_stream){ .agent = stream->agent, .holder = stream->holder, .set = stream->set };
}
