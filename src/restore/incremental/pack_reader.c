#include "restore/incremental/pack_reader.h"

#include <stdlib.h>

#include "cachepipe/job/state.h"

struct pack_reader {
	const struct worker_group *group;
	struct reading *reading;
	const struct pack_parts *parts;
	bool *is_local; /* For each part, whether the local cache had it at the start. */
	struct turns turns;

	/* These belong to the worker whose turn it is. */
	struct pack_stream stream; /* Of the parts that are not local. */
	size_t next;
};

static const char *name_of_pack(const struct pack_reader *reader, size_t pack)
{
	return reader->reading->archive.manifest.set.packs.items[pack].name;
}

static bool open_stream(const struct pack_reader *reader, struct pack_stream *stream,
			const struct pack_part *parts, size_t count, const struct store_budget *budget,
			const struct ledger *ledger, struct error *error)
{
	const struct reading *reading = reader->reading;

	*stream = (struct pack_stream){ .agent = reading->job->agent,
					.holder = reading->archive.store,
					.set = &reading->archive.manifest.set };
	for (size_t i = 0; i < count; i++)
		reading->job->progress->archive_total += parts[i].size;
	return pack_stream_open(stream, parts, count, budget, reader->group->cancel, ledger, error);
}

/* Makes the cache a miss, and has this agent's next save upload again what the pack held. */
static bool blame_pack(const struct pack_reader *reader, size_t pack, struct error *error)
{
	state_note_damaged_pack(reader->reading->job->agent, name_of_pack(reader, pack));
	error->kind = ERROR_UNUSABLE;
	return false;
}

static bool read_part(const struct pack_reader *reader, struct pack_stream *stream,
		      struct fetched_part *fetched, struct ledger *ledger, struct error *error)
{
	enum pack_result result = pack_stream_read(stream, fetched->part, &fetched->bytes, ledger, error);

	if (result == PACK_DAMAGED)
		return blame_pack(reader, stream->faulty_pack, error);
	if (result == PACK_LOST)
		return packs_fail_lost(name_of_pack(reader, stream->faulty_pack), error);
	if (result == PACK_FAILED)
		return false;
	reader->reading->job->progress->archive_bytes += fetched->bytes.size;
	return true;
}

static bool start(struct pack_reader *reader, struct error *error)
{
	const struct worker_group *group = reader->group;
	const struct pack_parts *parts = reader->parts;
	struct local_cache *cache = reader->reading->local_cache;
	AUTO_FREE struct pack_part *to_fetch = memory_new(parts->count + 1, sizeof(*to_fetch));
	uint64_t incoming = 0;
	size_t count = 0;

	reader->is_local = memory_new(parts->count + 1, sizeof(*reader->is_local));
	for (size_t i = 0; i < parts->count; i++) {
		const struct pack_part *part = &parts->items[i];

		reader->is_local[i] = local_cache_has(cache, part->digest, part->size);
		if (!reader->is_local[i]) {
			to_fetch[count++] = *part;
			incoming += part->size;
		}
	}
	local_cache_make_room(cache, incoming, count);
	ledger_tap(group->ledger, STAGE_FILES);
	return open_stream(reader, &reader->stream, to_fetch, count, &group->transfer, group->ledger, error);
}

struct pack_reader *pack_reader_open(const struct worker_group *group, const struct pack_parts *parts,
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
	pack_stream_close(&reader->stream);
	ledger_tap(reader->group->ledger, STAGE_NETWORK);
	turns_destroy(&reader->turns);
	free(reader->is_local);
	free(reader);
}

/* For a part that has left the local cache since the start, or is damaged there. */
static bool fetch_alone(const struct pack_reader *reader, struct fetched_part *fetched, struct ledger *ledger,
			struct error *error)
{
	const struct store_budget budget = local_cache_refetch_budget(&reader->group->transfer);
	CLEANUP(pack_stream_close) struct pack_stream stream;

	fetched->is_local = false;
	return open_stream(reader, &stream, fetched->part, 1, &budget, ledger, error) &&
	       read_part(reader, &stream, fetched, ledger, error);
}

static bool take_local(const struct pack_reader *reader, struct fetched_part *fetched, struct ledger *ledger,
		       struct error *error)
{
	struct local_cache *cache = reader->reading->local_cache;
	const struct pack_part *part = fetched->part;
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
		if (!fetched->is_local && !read_part(reader, &reader->stream, fetched, ledger, error))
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
		return blame_pack(reader, fetched->part->pack, error);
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
