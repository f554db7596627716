#include "save/incremental/parent_packs.h"

#include <stdlib.h>

#include "cachepipe/job/pack_stream.h"

/* Of each pack that is not retired, its table is fetched as one stream; of a suspect parent, all of it. */
struct fetch {
	struct inventory *inventory;
	const struct parent *parent;
	struct saving *saving;

	struct pack_stream stream;
	bool is_open;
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

/* Lists what `read_pack` reads, for each pack from the next one on. */
static bool list_parts(const struct fetch *fetch, struct pack_parts *parts, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;

	for (uint32_t i = fetch->next; i < set->packs.count; i++) {
		const struct pack *pack = &set->packs.items[i];

		if (is_retired(set, i))
			continue;
		for (uint32_t j = 0; fetch->parent->is_suspect && j < pack->frame_count; j++)
			if (!pack_parts_add(parts, pack_part_of_frame(set, pack->first_frame + j), error))
				return false;
		if (!pack_parts_add(parts, pack_part_of_table(set, i), error))
			return false;
	}
	return true;
}

static bool open_stream(struct fetch *fetch, struct error *error)
{
	struct saving *saving = fetch->saving;
	struct pack_parts parts = { 0 };

	fetch->is_open = list_parts(fetch, &parts, error) &&
			 pack_stream_open(&fetch->stream, parts.items, parts.count, &saving->budget.transfer,
					  &saving->cancel, &saving->report->ledger, error);
	free(parts.items);
	return fetch->is_open;
}

static enum pack_result read_part(struct fetch *fetch, struct pack_part part, struct error *error)
{
	return pack_stream_read(&fetch->stream, &part, &fetch->bytes, &fetch->saving->report->ledger, error);
}

static enum pack_result check_frames(struct fetch *fetch, bool *are_sound, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	const struct pack *pack = &set->packs.items[fetch->next];

	for (uint32_t i = pack->first_frame; i < pack->first_frame + pack->frame_count; i++) {
		enum pack_result result = read_part(fetch, pack_part_of_frame(set, i), error);

		if (result != PACK_READ)
			return result;
		if (!pack_check_frame(set, i, fetch->bytes.data, error)) {
			if (error->kind != ERROR_CORRUPT)
				return PACK_FAILED;
			*are_sound = false;
		}
		ledger_tap(&fetch->saving->report->ledger, STAGE_CODEC);
	}
	return PACK_READ;
}

static enum pack_result read_pack(struct fetch *fetch, struct error *error)
{
	const struct pack_set *set = &fetch->inventory->set;
	struct chunks *chunks = &fetch->inventory->index.chunks;
	size_t chunks_before = chunks->count;
	bool are_sound = true;
	enum pack_result result =
		fetch->parent->is_suspect ? check_frames(fetch, &are_sound, error) : PACK_READ;

	if (result == PACK_READ)
		result = read_part(fetch, pack_part_of_table(set, fetch->next), error);
	if (result != PACK_READ)
		return result;
	if (!are_sound) {
		give_up(fetch, fetch->next, "a frame is damaged");
	} else if (!pack_decode_table(set, fetch->next, &fetch->bytes, chunks, error)) {
		chunks->count = chunks_before;
		give_up(fetch, fetch->next, error->message);
	}
	ledger_tap(&fetch->saving->report->ledger, STAGE_CODEC);
	return PACK_READ;
}

/* A pack that is found missing, which may be a later one, ends the stream. The next call begins another. */
static bool advance(struct fetch *fetch, struct error *error)
{
	if (is_retired(&fetch->inventory->set, fetch->next)) {
		fetch->next++;
		return true;
	}
	if (!fetch->is_open && !open_stream(fetch, error))
		return false;

	enum pack_result result = read_pack(fetch, error);

	if (result == PACK_READ)
		fetch->next++;
	if (result == PACK_LOST || result == PACK_DAMAGED) {
		give_up(fetch, fetch->stream.faulty_pack, error->message);
		pack_stream_close(&fetch->stream);
		fetch->is_open = false;
	}
	return result != PACK_FAILED;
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
	struct fetch fetch = {
		.inventory = inventory,
		.parent = parent,
		.saving = saving,
		.stream = { .agent = saving->job->agent, .holder = parent->store, .set = &inventory->set },
	};
	bool ok = fetch_all(&fetch, error);

	pack_stream_close(&fetch.stream);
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
