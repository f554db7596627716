#include "save/incremental/parent_packs.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/job/packs.h"
#include "cachepipe/store/transfer/gather.h"

/* Of each pack that is not retired, its table is fetched as one stream; of a suspect parent, all of it. */
struct fetch {
	struct inventory *inventory;
	const struct parent *parent;
	struct saving *saving;
	struct pack_stores stores;
	struct gather_object *objects; /* One for each pack. */
	struct gather_range *ranges;

	struct gather *gather;
	uint32_t next; /* The pack that comes next in the stream. */
	struct buffer bytes;
};

static bool is_retired(const struct pack_set *set, uint32_t pack)
{
	return set->frames.items[set->packs.items[pack].first_frame].is_retired;
}

static void give_up(const struct fetch *fetch, size_t pack, const char *reason)
{
	warning(fetch->saving->job->agent->warnings, "uploading again what %s had in one pack: %s",
		fetch->parent->key, reason);
	inventory_retire_pack(fetch->inventory, pack);
}

static bool gather_rest(struct fetch *fetch, struct error *error)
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
		uint64_t start = fetch->parent->is_suspect ? 0 : pack->table_offset;

		fetch->objects[i] = (struct gather_object){ pack->name, pack->size };
		if (i >= fetch->next && !is_retired(set, i))
			fetch->ranges[plan.range_count++] = (struct gather_range){ i, start, pack->size };
	}
	fetch->gather =
		gather_open(&plan, &saving->budget.transfer, &saving->cancel, &saving->report->ledger, error);
	return fetch->gather != NULL;
}

static enum store_result read_bytes(struct fetch *fetch, size_t size, struct error *error)
{
	if (!buffer_renew(&fetch->bytes, size)) {
		(void)fail_memory(error);
		return STORE_FAILED;
	}
	return gather_read(fetch->gather, fetch->bytes.data, size, &fetch->bytes.size,
			   &fetch->saving->report->ledger, error);
}

static enum store_result check_frames(struct fetch *fetch, bool *are_sound, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	const struct pack *pack = &set->packs.items[fetch->next];
	uint8_t digest[DIGEST_SIZE];

	for (uint32_t i = 0; i < pack->frame_count; i++) {
		const struct pack_frame *frame = &set->frames.items[pack->first_frame + i];
		enum store_result result = read_bytes(fetch, frame->packed_size, error);

		if (result != STORE_OK)
			return result;
		if (!digest_of(fetch->bytes.data, fetch->bytes.size, digest, error))
			return STORE_FAILED;
		*are_sound &= memcmp(digest, frame->digest, DIGEST_SIZE) == 0;
		ledger_tap(&fetch->saving->report->ledger, STAGE_CODEC);
	}
	return STORE_OK;
}

static enum store_result read_pack(struct fetch *fetch, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	const struct pack *pack = &set->packs.items[fetch->next];
	struct chunks *chunks = &fetch->inventory->index.chunks;
	size_t chunks_before = chunks->count;
	bool are_sound = true;
	enum store_result result =
		fetch->parent->is_suspect ? check_frames(fetch, &are_sound, error) : STORE_OK;

	if (result == STORE_OK)
		result = read_bytes(fetch, (size_t)(pack->size - pack->table_offset), error);
	if (result != STORE_OK)
		return result;
	if (!are_sound) {
		give_up(fetch, fetch->next, "a frame is damaged");
	} else if (!pack_decode_table(set, fetch->next, &fetch->bytes, chunks, error)) {
		chunks->count = chunks_before;
		give_up(fetch, fetch->next, error->message);
	}
	ledger_tap(&fetch->saving->report->ledger, STAGE_CODEC);
	return STORE_OK;
}

/* A pack that is found missing, which may be a later one, ends the stream. The next call begins another. */
static bool advance(struct fetch *fetch, struct error *error)
{
	if (is_retired(&fetch->inventory->set, fetch->next)) {
		fetch->next++;
		return true;
	}
	if (!fetch->gather && !gather_rest(fetch, error))
		return false;

	enum store_result result = read_pack(fetch, error);

	if (result == STORE_OK)
		fetch->next++;
	if (result == STORE_MISSING) {
		give_up(fetch, gather_missing(fetch->gather), error->message);
		gather_close(fetch->gather);
		fetch->gather = NULL;
	}
	return result != STORE_FAILED;
}

static bool fetch_all(struct fetch *fetch, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	const struct saving *saving = fetch->saving;
	struct error trouble;
	bool ok = true;

	for (uint32_t i = 0; i < set->packs.count; i++)
		if (!is_retired(set, i) &&
		    state_pack_is_damaged(saving->job->agent, set->packs.items[i].name))
			give_up(fetch, i, "a restore found it damaged");
	while (ok && fetch->next < set->packs.count)
		ok = advance(fetch, &trouble);

	/* A refusal says nothing against the cache, so it is no reason to replace it. */
	if (!ok && trouble.kind == ERROR_DENIED && fetch->parent->is_baseline && saving->replaces) {
		*error = trouble;
		return false;
	}
	if (!ok && !cancel_raised(&saving->cancel))
		warning(saving->job->agent->warnings, "uploading again what %s had: %s", fetch->parent->key,
			trouble.message);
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

	packs_list_stores(saving->job->agent, parent->store, &fetch.stores);

	bool ok = ((fetch.objects && fetch.ranges) || fail_memory(error)) && fetch_all(&fetch, error);

	gather_close(fetch.gather);
	free(fetch.stores.items);
	free(fetch.objects);
	free(fetch.ranges);
	buffer_free(&fetch.bytes);
	return ok;
}

bool parent_packs_check(const struct inventory *inventory, const struct parent *parent, struct saving *saving,
			struct error *error)
{
	struct pack_check check = { .agent = saving->job->agent,
				    .holder = parent->store,
				    .set = &inventory->set,
				    .count = inventory->parent_packs,
				    .connections = saving->budget.transfer.connections,
				    .cancel = &saving->cancel };
	bool ok = check.count == 0 || packs_count_lost(&check, error);

	ledger_tap(&saving->report->ledger, STAGE_NETWORK);
	if (ok && check.lost)
		return fail(error, ERROR_REUPLOAD, "the pack %s was removed or cut during the save",
			    check.lost->name);
	return ok;
}
