#include "save/incremental/parent_packs.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"
#include "cachepipe/store/transfer/gather.h"

/* The places where a pack may be, in the order in which a restore of the parent would look. */
struct pack_stores {
	struct store **items;
	size_t count;
};

static bool list_stores(struct pack_stores *stores, const struct job *job, struct store *first)
{
	*stores = (struct pack_stores){ .items = calloc(job->fallback_store_count + 2,
							sizeof(struct store *)) };
	if (!stores->items)
		return false;
	stores->items[stores->count++] = store_packs(first);
	for (size_t i = 0; i <= job->fallback_store_count; i++) {
		struct store *store = i == 0 ? job->store : job->fallback_stores[i - 1];

		if (store != first && store_packs(store))
			stores->items[stores->count++] = store_packs(store);
	}
	return true;
}

struct fetch {
	struct inventory *inventory;
	const struct parent *parent;
	struct saving *saving;
	struct pack_stores stores;
	struct gather_object *objects; /* One for each pack. */
	struct gather_range *ranges;
	uint32_t next; /* The pack whose table comes next. */
	struct buffer table;
};

static bool is_retired(const struct pack_set *set, uint32_t pack)
{
	return set->frames.items[set->packs.items[pack].first_frame].is_retired;
}

static void give_up(const struct fetch *fetch, size_t pack, const char *reason)
{
	warning(fetch->saving->job->warnings, "uploading again what %s had in one pack: %s",
		fetch->parent->key, reason);
	inventory_retire_pack(fetch->inventory, pack);
}

static struct gather *gather_rest(struct fetch *fetch, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	struct saving *saving = fetch->saving;
	struct gather_plan plan = { .stores = fetch->stores.items,
				    .store_count = fetch->stores.count,
				    .objects = fetch->objects,
				    .object_count = set->packs.count,
				    .ranges = fetch->ranges };

	for (uint32_t i = 0; i < set->packs.count; i++) {
		const struct pack *pack = &set->packs.items[i];

		fetch->objects[i] = (struct gather_object){ pack->name, pack->size };
		if (i >= fetch->next && !is_retired(set, i))
			fetch->ranges[plan.range_count++] =
				(struct gather_range){ i, pack->table_offset, pack->size };
	}
	return gather_open(&plan, &saving->budget.transfer, &saving->cancel, &saving->report->ledger, error);
}

static enum store_result read_table(struct fetch *fetch, struct gather *gather, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	const struct pack *pack = &set->packs.items[fetch->next];
	struct chunks *chunks = &fetch->inventory->index.chunks;
	struct ledger *ledger = &fetch->saving->report->ledger;
	size_t size = (size_t)(pack->size - pack->table_offset), chunks_before = chunks->count;

	if (!buffer_renew(&fetch->table, size)) {
		(void)fail_memory(error);
		return STORE_FAILED;
	}

	enum store_result result =
		gather_read(gather, fetch->table.data, size, &fetch->table.size, ledger, error);

	if (result == STORE_OK && !pack_decode_table(set, fetch->next, &fetch->table, chunks, error)) {
		chunks->count = chunks_before;
		give_up(fetch, fetch->next, error->message);
	}
	ledger_tap(ledger, STAGE_CODEC);
	return result;
}

/* Goes on until the end, or until a pack is found missing: that one is then retired, and the stream is over.
 */
static bool read_tables(struct fetch *fetch, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	struct gather *gather = NULL;
	enum store_result result = STORE_OK;

	while (result == STORE_OK && fetch->next < set->packs.count) {
		if (!is_retired(set, fetch->next)) {
			gather = gather ? gather : gather_rest(fetch, error);
			result = gather ? read_table(fetch, gather, error) : STORE_FAILED;
		}
		fetch->next += result == STORE_OK;
	}
	if (result == STORE_MISSING)
		give_up(fetch, gather_missing(gather), error->message);
	gather_close(gather);
	return result != STORE_FAILED;
}

static bool fetch_all(struct fetch *fetch, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	const struct saving *saving = fetch->saving;
	bool ok = true;

	for (uint32_t i = 0; i < set->packs.count; i++)
		if (!is_retired(set, i) && state_pack_is_damaged(saving->job, set->packs.items[i].name))
			give_up(fetch, i, "a restore found it damaged");
	while (ok && fetch->next < set->packs.count)
		ok = read_tables(fetch, error);
	if (!ok && !cancel_raised(&saving->cancel))
		warning(saving->job->warnings, "uploading again what %s had: %s", fetch->parent->key,
			error->message);
	for (; fetch->next < set->packs.count; fetch->next++)
		inventory_retire_pack(fetch->inventory, fetch->next);
	return cancel_check(&saving->cancel, error);
}

bool parent_packs_read_tables(struct inventory *inventory, const struct parent *parent, struct saving *saving,
			      struct error *error)
{
	size_t count = inventory->set.packs.count;
	struct fetch fetch = { .inventory = inventory,
			       .parent = parent,
			       .saving = saving,
			       .objects = calloc(count + 1, sizeof(*fetch.objects)),
			       .ranges = calloc(count + 1, sizeof(*fetch.ranges)) };
	bool has_memory =
		fetch.objects && fetch.ranges && list_stores(&fetch.stores, saving->job, parent->store);
	bool ok = has_memory ? fetch_all(&fetch, error) : fail_memory(error);

	free((void *)fetch.stores.items);
	free(fetch.objects);
	free(fetch.ranges);
	buffer_free(&fetch.table);
	return ok;
}

struct check {
	const struct pack_set *set;
	struct pack_stores stores;
	struct cancel *cancel;
};

static bool check_pack(const struct check *check, const struct pack *pack, struct error *error)
{
	for (size_t i = 0; i < check->stores.count; i++) {
		struct store_object object = { .size = STORE_UNSIZED };
		enum store_result found =
			store_stat(check->stores.items[i], pack->name, &object, check->cancel, error);

		if (found == STORE_FAILED)
			return false;
		if (found == STORE_OK && (object.size == pack->size || object.size == STORE_UNSIZED))
			return true;
	}
	return fail(error, ERROR_CHANGED, "the pack %s was removed or cut during the save", pack->name);
}

static bool check_some(void *context, size_t first, size_t end, struct error *error)
{
	const struct check *check = context;
	const struct pack *packs = check->set->packs.items;

	for (size_t i = first; i < end; i++)
		if (pack_is_used(check->set, &packs[i]) && !check_pack(check, &packs[i], error))
			return false;
	return true;
}

bool parent_packs_check(const struct inventory *inventory, const struct parent *parent, struct saving *saving,
			struct error *error)
{
	struct check check = { .set = &inventory->set, .cancel = &saving->cancel };

	if (inventory->parent_packs == 0)
		return true;
	if (!list_stores(&check.stores, saving->job, parent->store))
		return fail_memory(error);

	bool ok = thread_loop(inventory->parent_packs, 1, saving->budget.transfer.connections,
			      &saving->cancel, check_some, &check, error);

	free((void *)check.stores.items);
	ledger_tap(&saving->report->ledger, STAGE_NETWORK);
	return ok;
}
