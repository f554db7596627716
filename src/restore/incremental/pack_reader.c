#include "restore/incremental/pack_reader.h"

#include <stdlib.h>

#include "cachepipe/job/packs.h"
#include "cachepipe/job/state.h"
#include "cachepipe/store/transfer/gather.h"

/* Some parts as one stream from the stores. */
struct fetch {
	struct gather_object *objects;
	struct gather_range *ranges;
	struct gather *gather;
};

struct pack_reader {
	const struct worker_group *group;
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

static const struct pack *pack_of(const struct pack_reader *reader, const struct part *part)
{
	return &reader->reading->archive.manifest.set.packs.items[part->pack];
}

/* Of `count` parts from `first`, fetches those that are not local. */
static bool open_fetch(struct fetch *fetch, const struct pack_reader *reader, const struct part *first,
		       const bool *is_local, size_t count, const struct store_budget *budget,
		       const struct ledger *ledger, struct error *error)
{
	struct gather_plan plan = { .stores = reader->stores.items, .store_count = reader->stores.count };

	plan.objects = fetch->objects = calloc(count + 1, sizeof(*fetch->objects));
	plan.ranges = fetch->ranges = calloc(count + 1, sizeof(*fetch->ranges));
	if (!fetch->objects || !fetch->ranges)
		return fail_memory(error);
	for (size_t i = 0; i < count; i++) {
		const struct part *part = &first[i];
		const struct pack *pack = pack_of(reader, part);

		if (is_local[i])
			continue;
		if (plan.object_count == 0 || fetch->objects[plan.object_count - 1].key != pack->name)
			fetch->objects[plan.object_count++] =
				(struct gather_object){ pack->name, pack->size };
		fetch->ranges[plan.range_count++] =
			(struct gather_range){ plan.object_count - 1, part->offset,
					       part->offset + part->size };
		reader->reading->job->progress->archive_total += part->size;
	}
	if (plan.range_count == 0)
		return true;
	if (plan.store_count == 0)
		return fail(
			error, ERROR_FAILED,
			"it is an incremental cache, whose files are in the packs of its store (restore it "
			"by its key from there, or make an archive of it with cachepipe export)");
	fetch->gather = gather_open(&plan, budget, reader->group->cancel, ledger, error);
	return fetch->gather;
}

static void close_fetch(struct fetch *fetch)
{
	gather_close(fetch->gather);
	free(fetch->ranges);
	free(fetch->objects);
}

/* Makes the cache a miss, and has this agent's next save upload again what the pack held. */
static bool blame_pack(const struct pack_reader *reader, const char *name, struct error *error)
{
	state_note_damaged_pack(reader->reading->job->agent, name);
	error->kind = ERROR_UNUSABLE;
	return false;
}

static bool read_part(const struct pack_reader *reader, struct fetch *fetch, struct fetched_part *fetched,
		      struct ledger *ledger, struct error *error)
{
	size_t size = (size_t)fetched->part->size;
	struct buffer *bytes = &fetched->bytes;

	if (!buffer_renew(bytes, size))
		return fail_memory(error);

	enum store_result result = gather_read(fetch->gather, bytes->data, size, &bytes->size, ledger, error);

	if (result == STORE_MISSING && gather_met_damage(fetch->gather))
		return blame_pack(reader, fetch->objects[gather_missing(fetch->gather)].key, error);
	if (result == STORE_MISSING)
		return packs_fail_lost(fetch->objects[gather_missing(fetch->gather)].key, error);
	if (result != STORE_OK)
		return false;
	reader->reading->job->progress->archive_bytes += bytes->size;
	if (bytes->size < size)
		return packs_fail_lost(pack_of(reader, fetched->part)->name, error);
	return true;
}

static bool start(struct pack_reader *reader, struct error *error)
{
	const struct parts *parts = reader->parts;
	struct local_cache *cache = reader->reading->local_cache;
	uint64_t incoming = 0, count = 0;

	reader->is_local = calloc(parts->count + 1, sizeof(*reader->is_local));
	if (!reader->is_local)
		return fail_memory(error);
	packs_list_stores(reader->reading->job->agent, reader->reading->archive.store, &reader->stores);
	for (size_t i = 0; i < parts->count; i++) {
		reader->is_local[i] = local_cache_has(cache, parts->items[i].digest, parts->items[i].size);
		incoming += reader->is_local[i] ? 0 : parts->items[i].size;
		count += !reader->is_local[i];
	}
	local_cache_make_room(cache, incoming, count);
	ledger_tap(reader->group->ledger, STAGE_FILES);
	return open_fetch(&reader->fetch, reader, parts->items, reader->is_local, parts->count,
			  &reader->group->transfer, reader->group->ledger, error);
}

struct pack_reader *pack_reader_open(const struct worker_group *group, const struct parts *parts,
				     struct error *error)
{
	struct pack_reader *reader = memory_new(1, sizeof(*reader));

	*reader = (struct pack_reader){ .group = group, .reading = group->sink->reading, .parts = parts };
	turns_init(&reader->turns, group->cancel);
	if (start(reader, error))
		return reader;
	pack_reader_close(reader);
	return NULL;
}

void pack_reader_close(struct pack_reader *reader)
{
	if (!reader)
		return;
	close_fetch(&reader->fetch);
	ledger_tap(reader->group->ledger, STAGE_NETWORK);
	turns_destroy(&reader->turns);
	free(reader->stores.items);
	free(reader->is_local);
	free(reader);
}

/* For a part that has left the local cache since the start, or is damaged there. */
static bool fetch_alone(const struct pack_reader *reader, struct fetched_part *fetched, struct ledger *ledger,
			struct error *error)
{
	const struct store_budget budget = local_cache_refetch_budget(&reader->group->transfer);
	struct fetch fetch = { 0 };

	fetched->is_local = false;

	bool ok = open_fetch(&fetch, reader, fetched->part, &fetched->is_local, 1, &budget, ledger, error) &&
		  read_part(reader, &fetch, fetched, ledger, error);

	close_fetch(&fetch);
	return ok;
}

static bool take_local(const struct pack_reader *reader, struct fetched_part *fetched, struct ledger *ledger,
		       struct error *error)
{
	struct local_cache *cache = reader->reading->local_cache;
	const struct part *part = fetched->part;
	bool found = local_cache_read(cache, part->digest, part->size, &fetched->bytes);

	ledger_tap(ledger, STAGE_FILES);
	if (found && digest_matches(fetched->bytes.data, fetched->bytes.size, part->digest))
		return true;
	if (found)
		local_cache_drop_damaged(cache, part->digest);
	return fetch_alone(reader, fetched, ledger, error);
}

bool pack_reader_take(struct pack_reader *reader, struct fetched_part *fetched, struct ledger *ledger,
		      struct error *error)
{
	fetched->part = NULL;
	fetched->is_local = false;
	if (!turns_begin(&reader->turns, ledger, error))
		return false;
	if (reader->next < reader->parts->count) {
		fetched->is_local = reader->is_local[reader->next];
		fetched->part = &reader->parts->items[reader->next++];
		if (!fetched->is_local && !read_part(reader, &reader->fetch, fetched, ledger, error))
			return false;
	}
	turns_end(&reader->turns, ledger);
	return !fetched->is_local || take_local(reader, fetched, ledger, error);
}

/* What follows from the check of a fetched part. */
static bool judge(const struct pack_reader *reader, const struct fetched_part *fetched, bool passed,
		  struct ledger *ledger, struct error *error)
{
	const struct reading *reading = reader->reading;

	ledger_tap(ledger, STAGE_CODEC);
	if (passed && !fetched->is_local) {
		local_cache_write(reading->local_cache, fetched->part->digest, &fetched->bytes, 1);
		ledger_tap(ledger, STAGE_FILES);
	}
	if (!passed && error->kind == ERROR_CORRUPT)
		return blame_pack(reader, pack_of(reader, fetched->part)->name, error);
	return passed;
}

bool pack_reader_unpack_frame(struct pack_reader *reader, const struct fetched_part *fetched,
			      ZSTD_DCtx *decompressor, struct buffer *data, struct ledger *ledger,
			      struct error *error)
{
	bool passed = pack_unpack_frame(&reader->reading->archive.manifest.set, fetched->part->number,
					fetched->bytes.data, decompressor, data, error);

	return judge(reader, fetched, passed, ledger, error);
}

bool pack_reader_decode_table(struct pack_reader *reader, const struct fetched_part *fetched,
			      struct chunks *table, struct ledger *ledger, struct error *error)
{
	bool passed = pack_decode_table(&reader->reading->archive.manifest.set, fetched->part->pack,
					&fetched->bytes, table, error);

	return judge(reader, fetched, passed, ledger, error);
}
