#include "save/incremental/upkeep.h"

#include <stdlib.h>

#include "cachepipe/base/clock.h"

/*
 * Once a figure passes its bound it is brought down to its goal, so that the next few saves need no second
 * pass. The first two are multiples of the live size, and leave room for its being an estimate: the manual
 * promises 1.25 and 2.
 */
#define FETCHED_BOUND 1.20
#define FETCHED_GOAL 1.14
#define STORED_BOUND 1.85
#define STORED_GOAL 1.60
#define PACKS_BOUND 32
#define PACKS_GOAL 24

/* A restore and a save each look up every pack once, and together may make 12 lookups. */
#define FEW_PACKS 3

/* A pack from further in the future was dated by a wrong clock, and may be of any age. */
#define CLOCK_SKEW_SECONDS (24 * 3600)

void upkeep_retire_old(struct inventory *inventory, int64_t age)
{
	int64_t now = clock_wall() / SECOND;

	for (size_t i = 0; i < inventory->parent_packs; i++) {
		int64_t created = inventory->set.packs.items[i].created;

		if (created <= now - age / SECOND || created > now + CLOCK_SKEW_SECONDS)
			inventory_retire_pack(inventory, i);
	}
}

/* A frame or a pack that is used. */
struct holder {
	size_t number;
	double size, live;
	double rank; /* The lowest is retired first. */
};

struct usage {
	struct inventory *inventory;
	double *live;      /* For each frame: the part of it that is live, */
	double *live_rows; /* and that of its rows in the table. */
	double all_live, all_live_rows;
	struct holder *holders; /* Room for one a frame. */
};

/* Dense chunks take their own size in a frame, and the others share the rest of it evenly. */
static double estimate_live(const struct pack_frame *frame, const struct chunk *chunks, size_t count)
{
	double dense = 0, live_dense = 0, live_other = 0;

	for (const struct chunk *chunk = chunks; chunk < chunks + count; chunk++) {
		dense += chunk->is_dense ? chunk->size : 0;
		*(chunk->is_dense ? &live_dense : &live_other) += chunk->is_used ? chunk->size : 0;
	}
	if (dense >= frame->packed_size || dense == frame->size)
		return (live_dense + live_other) / frame->size * frame->packed_size;
	return live_dense + live_other / (frame->size - dense) * (frame->packed_size - dense);
}

static void measure(struct usage *usage)
{
	const struct chunks *chunks = &usage->inventory->index.chunks;

	for (size_t first = 0; first < chunks->count;) {
		uint32_t number = chunks->items[first].frame;
		const struct pack_frame *frame = &usage->inventory->set.frames.items[number];

		usage->live[number] = estimate_live(frame, &chunks->items[first], frame->chunk_count);
		for (size_t i = first; i < first + frame->chunk_count; i++)
			usage->live_rows[number] += chunks->items[i].is_used ? DIGEST_SIZE : 0;
		usage->all_live += usage->live[number];
		usage->all_live_rows += usage->live_rows[number];
		first += frame->chunk_count;
	}
}

static bool is_kept(const struct pack_frame *frame)
{
	return frame->is_used && !frame->is_retired;
}

static size_t list_frames(const struct usage *usage)
{
	const struct pack_set *set = &usage->inventory->set;
	size_t count = 0;

	for (size_t i = 0; i < set->frames.count; i++) {
		double size = set->frames.items[i].packed_size;

		if (is_kept(&set->frames.items[i]))
			usage->holders[count++] =
				(struct holder){ i, size, usage->live[i], usage->live[i] / size };
	}
	return count;
}

static size_t list_packs(const struct usage *usage)
{
	const struct pack_set *set = &usage->inventory->set;
	size_t count = 0;

	for (size_t i = 0; i < set->packs.count; i++) {
		const struct pack *pack = &set->packs.items[i];
		struct holder holder = { .number = i, .size = (double)pack->size };

		for (size_t frame = pack->first_frame; frame < pack->first_frame + pack->frame_count; frame++)
			if (is_kept(&set->frames.items[frame]))
				holder.live += usage->live[frame] + usage->live_rows[frame];
		holder.rank = holder.live / holder.size;
		if (holder.live > 0)
			usage->holders[count++] = holder;
	}
	return count;
}

static int by_rank(const void *left, const void *right)
{
	const struct holder *a = left, *b = right;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return a->number < b->number ? -1 : 1;
}

/* Puts the emptiest first, and returns how many must go. Their live bytes will take only their own size. */
static size_t count_wasteful(struct holder *holders, size_t count, double live, double bound, double goal)
{
	double total = live;
	size_t going = 0;

	for (size_t i = 0; i < count; i++)
		total += holders[i].size - holders[i].live;
	if (total <= bound * live)
		return 0;
	qsort(holders, count, sizeof(*holders), by_rank);
	for (; going < count && total > goal * live; going++)
		total -= holders[going].size - holders[going].live;
	return going;
}

static void bound_fetched_size(const struct usage *usage)
{
	size_t going = count_wasteful(usage->holders, list_frames(usage), usage->all_live, FETCHED_BOUND,
				      FETCHED_GOAL);

	for (size_t i = 0; i < going; i++)
		usage->inventory->set.frames.items[usage->holders[i].number].is_retired = true;
}

static void bound_stored_size(const struct usage *usage)
{
	size_t going = count_wasteful(usage->holders, list_packs(usage),
				      usage->all_live + usage->all_live_rows, STORED_BOUND, STORED_GOAL);

	for (size_t i = 0; i < going; i++)
		inventory_retire_pack(usage->inventory, usage->holders[i].number);
}

/* The smallest are joined. The next pass adds one pack, which counts too. */
static void bound_pack_count(const struct usage *usage)
{
	size_t count = list_packs(usage);

	if (count < PACKS_BOUND)
		return;
	for (size_t i = 0; i < count; i++)
		usage->holders[i].rank = usage->holders[i].live;
	qsort(usage->holders, count, sizeof(*usage->holders), by_rank);
	for (size_t i = 0; i < count - PACKS_GOAL; i++)
		inventory_retire_pack(usage->inventory, usage->holders[i].number);
}

/*
 * Joins the smallest packs, so that with the one that the next pass adds there are FEW_PACKS.
 *
 * Each later save then uploads that joined pack again, with what it adds. A pack that has grown to `joined`
 * in steps of `step` has cost about joined^2 / (2 * step) in all. Once that is as much as the next larger
 * pack, it is cheaper to join that one too, and so start a small pack afresh. The largest pack always stays.
 */
static void keep_packs_few(const struct usage *usage)
{
	struct holder *packs = usage->holders;
	size_t count = list_packs(usage), going = 0;
	double joined = 0;

	if (count + upkeep_needs_pass(usage->inventory) <= FEW_PACKS)
		return;
	for (size_t i = 0; i < count; i++)
		packs[i].rank = packs[i].live;
	qsort(packs, count, sizeof(*packs), by_rank);
	while (count - going >= FEW_PACKS)
		joined += packs[going++].live;

	double step = packs[0].live;

	if (going > 1 && joined * joined >= 2 * step * packs[going].live)
		going++;
	for (size_t i = 0; i < going; i++)
		inventory_retire_pack(usage->inventory, packs[i].number);
}

/* Unused frames go too, or the next pass could take up one of them for the sake of a single chunk. */
static void retire_unused(struct pack_set *set)
{
	for (size_t i = 0; i < set->frames.count; i++)
		set->frames.items[i].is_retired |= !set->frames.items[i].is_used;
}

bool upkeep_retire_wasteful(struct inventory *inventory, bool few_packs, struct error *error)
{
	size_t count = inventory->set.frames.count + 1;
	struct usage usage = { .inventory = inventory,
			       .live = calloc(count, sizeof(double)),
			       .live_rows = calloc(count, sizeof(double)),
			       .holders = calloc(count, sizeof(struct holder)) };
	bool ok = (usage.live && usage.live_rows && usage.holders) || fail_memory(error);

	if (ok) {
		measure(&usage);
		retire_unused(&inventory->set);
		bound_fetched_size(&usage);
		bound_stored_size(&usage);
		if (few_packs)
			keep_packs_few(&usage);
		else
			bound_pack_count(&usage);
	}
	free(usage.live);
	free(usage.live_rows);
	free(usage.holders);
	return ok;
}

bool upkeep_needs_pass(const struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->set.frames.count; i++)
		if (inventory->set.frames.items[i].is_used && inventory->set.frames.items[i].is_retired)
			return true;
	return false;
}
