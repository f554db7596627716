#include "cachepipe/job/packs.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"

struct pack_search {
	const struct pack_check *check;
	struct pack_stores stores;
	bool is_lost[PACK_LIMIT];
};

static void add_store(struct pack_stores *stores, struct store *store)
{
	struct store *packs = store_packs(store);

	if (packs && (stores->count == 0 || stores->items[0] != packs))
		stores->items[stores->count++] = packs;
}

void packs_list_stores(const struct agent *agent, struct store *holder, struct pack_stores *stores)
{
	*stores = (struct pack_stores){ .items = memory_new(agent->fallback_store_count + 2,
							    sizeof(struct store *)) };
	add_store(stores, holder);
	for (size_t i = 0; i <= agent->fallback_store_count; i++) {
		struct store *store = i == 0 ? agent->store : agent->fallback_stores[i - 1];

		if (store_is_encrypted_alike(store, holder))
			add_store(stores, store);
	}
}

static bool seek_pack(struct pack_search *search, size_t number, struct error *error)
{
	const struct pack_check *check = search->check;
	const struct pack *pack = &check->set->packs.items[number];

	search->is_lost[number] = pack_is_used(check->set, pack);
	for (size_t i = 0; i < search->stores.count && search->is_lost[number]; i++) {
		struct store_object object = { .size = pack->size };
		enum store_result result =
			store_stat(search->stores.items[i], pack->name, &object, check->cancel, error);
		bool is_whole = object.size == pack->size || object.size == STORE_UNSIZED;

		if (result == STORE_FAILED)
			return false;
		search->is_lost[number] = result != STORE_OK || !is_whole;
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

bool packs_count_lost(struct pack_check *check, struct error *error)
{
	struct pack_search search = { .check = check };

	packs_list_stores(check->agent, check->holder, &search.stores);

	bool ok = thread_loop(check->count, 1, check->connections, check->cancel, seek_packs, &search, error);

	free(search.stores.items);
	for (size_t i = 0; ok && i < check->count; i++) {
		if (search.is_lost[i]) {
			check->lost_count++;
			check->lost = &check->set->packs.items[i];
		}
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
