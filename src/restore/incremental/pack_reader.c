#include "restore/incremental/supply.h"

#include <stdlib.h>

#include "cachepipe/job/packs.h"
#include "cachepipe/job/state.h"
#include "cachepipe/store/transfer/gather.h"
#include "restore/source/turns.h"

/* Some parts as one stream from the stores. */
struct fetch {
	struct gather_object *objects;
	struct gather_range *ranges;
	struct gather *gather;
};

struct supply {
	const struct crew *crew;
	struct reading *reading;
	const struct parts *parts;
	bool *is_local; /* For each part, whether the local cache had it at the start. */
	struct pack_stores stores;
	struct turns turns;

	/* These belong to the worker whose turn it is. */
	struct fetch fetch;
	size_t next;
};

static bool add_part(struct parts *parts, struct part part)
{
	if (!array_grow(parts))
		return false;
	parts->items[parts->count++] = part;
	return true;
}

bool parts_add_frame(struct parts *parts, const struct pack_set *set, uint32_t number)
{
	const struct pack_frame *frame = &set->frames.items[number];

	return add_part(parts, (struct part){ frame->pack, number, frame->offset, frame->packed_size,
					      frame->digest });
}

bool parts_add_table(struct parts *parts, const struct pack_set *set, uint32_t number)
{
	const struct pack *pack = &set->packs.items[number];

	return add_part(parts, (struct part){ number, number, pack->table_offset,
					      pack->size - pack->table_offset, pack->table_digest });
}

static const struct pack *pack_of(const struct supply *supply, const struct part *part)
{
	return &supply->reading->manifest.set.packs.items[part->pack];
}

/* Of `count` parts from `first`, fetches those that are not local. */
static bool open_fetch(struct fetch *fetch, const struct supply *supply, const struct part *first,
		       const bool *is_local, size_t count, const struct store_budget *budget,
		       const struct ledger *ledger, struct error *error)
{
	struct gather_plan plan = { .stores = supply->stores.items, .store_count = supply->stores.count };

	plan.objects = fetch->objects = calloc(count + 1, sizeof(*fetch->objects));
	plan.ranges = fetch->ranges = calloc(count + 1, sizeof(*fetch->ranges));
	if (!fetch->objects || !fetch->ranges)
		return fail_memory(error);
	for (size_t i = 0; i < count; i++) {
		const struct part *part = &first[i];
		const struct pack *pack = pack_of(supply, part);

		if (is_local[i])
			continue;
		if (plan.object_count == 0 || fetch->objects[plan.object_count - 1].key != pack->name)
			fetch->objects[plan.object_count++] =
				(struct gather_object){ pack->name, pack->size };
		fetch->ranges[plan.range_count++] =
			(struct gather_range){ plan.object_count - 1, part->offset,
					       part->offset + part->size };
		supply->reading->job->progress->archive_total += part->size;
	}
	if (plan.range_count == 0)
		return true;
	if (plan.store_count == 0)
		return fail(
			error, ERROR_FAILED,
			"it is an incremental cache, whose files are in the packs of its store (restore it "
			"by its key from there, or make an archive of it with cachepipe export)");
	fetch->gather = gather_open(&plan, budget, supply->crew->cancel, ledger, error);
	return fetch->gather;
}

static void close_fetch(struct fetch *fetch)
{
	gather_close(fetch->gather);
	free(fetch->ranges);
	free(fetch->objects);
}

static bool read_part(const struct supply *supply, struct fetch *fetch, struct shipment *shipment,
		      struct ledger *ledger, struct error *error)
{
	size_t size = (size_t)shipment->part->size;
	struct buffer *bytes = &shipment->bytes;

	if (!buffer_renew(bytes, size))
		return fail_memory(error);

	enum store_result result = gather_read(fetch->gather, bytes->data, size, &bytes->size, ledger, error);

	if (result == STORE_MISSING)
		return packs_fail_lost(fetch->objects[gather_missing(fetch->gather)].key, error);
	if (result != STORE_OK)
		return false;
	supply->reading->job->progress->archive_bytes += bytes->size;
	if (bytes->size < size)
		return packs_fail_lost(pack_of(supply, shipment->part)->name, error);
	return true;
}

static bool start(struct supply *supply, struct error *error)
{
	const struct parts *parts = supply->parts;
	struct local_cache *cache = supply->reading->local_cache;
	uint64_t incoming = 0, count = 0;

	supply->is_local = calloc(parts->count + 1, sizeof(*supply->is_local));
	if (!supply->is_local)
		return fail_memory(error);
	if (!packs_list_stores(supply->reading->job, supply->reading->store, &supply->stores, error))
		return false;
	for (size_t i = 0; i < parts->count; i++) {
		supply->is_local[i] = local_cache_has(cache, parts->items[i].digest, parts->items[i].size);
		incoming += supply->is_local[i] ? 0 : parts->items[i].size;
		count += !supply->is_local[i];
	}
	local_cache_make_room(cache, incoming, count);
	ledger_tap(supply->crew->ledger, STAGE_FILES);
	return open_fetch(&supply->fetch, supply, parts->items, supply->is_local, parts->count,
			  &supply->crew->transfer, supply->crew->ledger, error);
}

struct supply *supply_open(const struct crew *crew, const struct parts *parts, struct error *error)
{
	struct supply *supply = calloc(1, sizeof(*supply));

	if (!supply) {
		(void)fail_memory(error);
		return NULL;
	}
	*supply = (struct supply){ .crew = crew, .reading = crew->sink->reading, .parts = parts };
	turns_init(&supply->turns, crew->cancel);
	if (start(supply, error))
		return supply;
	supply_close(supply);
	return NULL;
}

void supply_close(struct supply *supply)
{
	if (!supply)
		return;
	close_fetch(&supply->fetch);
	ledger_tap(supply->crew->ledger, STAGE_NETWORK);
	turns_destroy(&supply->turns);
	free(supply->stores.items);
	free(supply->is_local);
	free(supply);
}

/* For a part that has left the local cache since the start, or is damaged there. */
static bool fetch_alone(const struct supply *supply, struct shipment *shipment, struct ledger *ledger,
			struct error *error)
{
	const struct store_budget budget = local_cache_refetch_budget(&supply->crew->transfer);
	struct fetch fetch = { 0 };

	shipment->is_local = false;

	bool ok =
		open_fetch(&fetch, supply, shipment->part, &shipment->is_local, 1, &budget, ledger, error) &&
		read_part(supply, &fetch, shipment, ledger, error);

	close_fetch(&fetch);
	return ok;
}

static bool take_local(const struct supply *supply, struct shipment *shipment, struct ledger *ledger,
		       struct error *error)
{
	struct local_cache *cache = supply->reading->local_cache;
	const struct part *part = shipment->part;
	bool found = local_cache_read(cache, part->digest, part->size, &shipment->bytes);

	ledger_tap(ledger, STAGE_FILES);
	if (found && digest_matches(shipment->bytes.data, shipment->bytes.size, part->digest))
		return true;
	if (found)
		local_cache_drop_damaged(cache, part->digest);
	return fetch_alone(supply, shipment, ledger, error);
}

bool supply_take(struct supply *supply, struct shipment *shipment, struct ledger *ledger, struct error *error)
{
	shipment->part = NULL;
	shipment->is_local = false;
	if (!turns_begin(&supply->turns, ledger, error))
		return false;
	if (supply->next < supply->parts->count) {
		shipment->is_local = supply->is_local[supply->next];
		shipment->part = &supply->parts->items[supply->next++];
		if (!shipment->is_local && !read_part(supply, &supply->fetch, shipment, ledger, error))
			return false;
	}
	turns_end(&supply->turns, ledger);
	return !shipment->is_local || take_local(supply, shipment, ledger, error);
}

/* What follows from the check of a shipment. */
static bool judge(const struct supply *supply, const struct shipment *shipment, bool passed,
		  struct ledger *ledger, struct error *error)
{
	const struct reading *reading = supply->reading;

	ledger_tap(ledger, STAGE_CODEC);
	if (passed && !shipment->is_local) {
		local_cache_write(reading->local_cache, shipment->part->digest, &shipment->bytes, 1);
		ledger_tap(ledger, STAGE_FILES);
	}
	if (!passed && error->kind == ERROR_CORRUPT) {
		state_note_damaged_pack(reading->job, pack_of(supply, shipment->part)->name);
		error->kind = ERROR_UNUSABLE;
	}
	return passed;
}

bool supply_unpack_frame(struct supply *supply, const struct shipment *shipment, ZSTD_DCtx *decompressor,
			 struct buffer *data, struct ledger *ledger, struct error *error)
{
	bool passed = pack_unpack_frame(&supply->reading->manifest.set, shipment->part->number,
					shipment->bytes.data, decompressor, data, error);

	return judge(supply, shipment, passed, ledger, error);
}

bool supply_decode_table(struct supply *supply, const struct shipment *shipment, struct chunks *table,
			 struct ledger *ledger, struct error *error)
{
	bool passed = pack_decode_table(&supply->reading->manifest.set, shipment->part->pack,
					&shipment->bytes, table, error);

	return judge(supply, shipment, passed, ledger, error);
}
