#include "restore/incremental/packs.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"

struct census {
	struct reading *reading;
	struct pack_stores stores;
	bool is_found[PACK_LIMIT];
};

static void add_store(struct pack_stores *stores, struct store *store)
{
	struct store *packs = store_packs(store);

	if (packs && (stores->count == 0 || stores->items[0] != packs))
		stores->items[stores->count++] = packs;
}

bool packs_list_stores(const struct reading *reading, struct pack_stores *stores, struct error *error)
{
	const struct job *job = reading->job;

	*stores = (struct pack_stores){ .items = calloc(job->fallback_store_count + 2,
							sizeof(struct store *)) };
	if (!stores->items)
		return fail_memory(error);
	add_store(stores, reading->store);
	add_store(stores, job->store);
	for (size_t i = 0; i < job->fallback_store_count; i++)
		add_store(stores, job->fallback_stores[i]);
	return true;
}

static bool seek_pack(struct census *census, size_t number, struct error *error)
{
	const struct pack *pack = &census->reading->manifest.set.packs.items[number];

	for (size_t i = 0; i < census->stores.count && !census->is_found[number]; i++) {
		struct store_object object = { .size = pack->size };
		enum store_result result = store_stat(census->stores.items[i], pack->name, &object,
						      &census->reading->cancel, error);

		if (result == STORE_FAILED)
			return false;
		census->is_found[number] = result == STORE_OK && object.size == pack->size;
	}
	return true;
}

static bool seek_packs(void *context, size_t first, size_t end, struct error *error)
{
	for (size_t i = first; i < end; i++)
		if (!seek_pack(context, i, error))
			return false;
	return true;
}

bool packs_count_lost(struct reading *reading, size_t *count, const struct pack **lost, struct error *error)
{
	const struct pack_set *set = &reading->manifest.set;
	unsigned connections = budget_for_restore(reading->job, 0, reading->spill).transfer.connections;
	struct census census = { .reading = reading };
	bool ok = packs_list_stores(reading, &census.stores, error) &&
		  thread_loop(set->packs.count, 1, connections, &reading->cancel, seek_packs, &census, error);

	ledger_tap(reading->ledger, STAGE_NETWORK);
	free(census.stores.items);
	*count = 0;
	*lost = NULL;
	for (size_t i = 0; ok && i < set->packs.count; i++) {
		if (census.is_found[i])
			continue;
		++*count;
		*lost = &set->packs.items[i];
	}
	return ok;
}

bool packs_fail_lost(const char *name, struct error *error)
{
	return fail(error, ERROR_UNUSABLE,
		    "its pack %s is missing or cut short (if another store has it, name that with "
		    "--fallback-store)",
		    name);
}
