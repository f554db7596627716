#include "restore/incremental/tables.h"

#include <stdlib.h>

#include "restore/incremental/pack_reader.h"

struct fetching {
	struct tables *tables;
	struct pack_reader *reader;
};

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	const struct fetching *fetching = context;
	struct fetched_part fetched = { 0 };
	bool ok;

	do {
		ok = pack_reader_take(fetching->reader, &fetched, ledger, error);
		if (ok && fetched.part)
			ok = pack_reader_decode_table(fetching->reader, &fetched,
						      &fetching->tables->of_pack[fetched.part->pack], ledger,
						      error);
	} while (ok && fetched.part);
	buffer_free(&fetched.bytes);
	return ok;
}

static bool list_tables(struct pack_parts *parts, const struct pack_set *set, const bool *wanted,
			struct error *error)
{
	for (uint32_t i = 0; i < set->packs.count; i++)
		if ((!wanted || wanted[i]) && !pack_parts_add(parts, pack_part_of_table(set, i), error))
			return false;
	return true;
}

bool tables_fetch(struct tables *tables, const struct worker_group *group, const bool *wanted,
		  struct error *error)
{
	const struct pack_set *set = &group->sink->reading->archive.manifest.set;
	struct fetching fetching = { .tables = tables };
	struct pack_parts parts = { 0 };

	tables->of_pack = calloc(set->packs.count + 1, sizeof(*tables->of_pack));
	if (!tables->of_pack)
		return fail_memory(error);
	tables->set = set;
	tables->count = set->packs.count;
	if (list_tables(&parts, set, wanted, error))
		fetching.reader = pack_reader_open(group, &parts, error);

	bool ok = fetching.reader && worker_group_run(group, work, &fetching, error);

	pack_reader_close(fetching.reader);
	free(parts.items);
	return ok;
}

void tables_free(struct tables *tables)
{
	for (size_t i = 0; i < tables->count; i++)
		free(tables->of_pack[i].items);
	free(tables->of_pack);
	*tables = (struct tables){ 0 };
}

const struct chunk *tables_chunks_of(const struct tables *tables, const struct run *run, size_t *count)
{
	return pack_chunks_of(&tables->of_pack[tables->set->frames.items[run->frame].pack], run, count);
}

bool tables_vouch_for(const struct tables *tables, const struct run *run, const uint8_t *bytes)
{
	size_t count;
	const struct chunk *chunks = tables_chunks_of(tables, run, &count);

	for (size_t i = 0; chunks && i < count; i++)
		if (!digest_matches(bytes + (chunks[i].offset - run->offset), chunks[i].size,
				    chunks[i].digest))
			return false;
	return chunks;
}
