#include "save/incremental/upkeep.h"

#include "cachepipe/base/clock.h"
#include "unit.h"

#define CHUNKS 10
#define DAY_IN_SECONDS 86400

/* Adds a frame of ten incompressible chunks to the last pack. The tree uses `used` of them. */
static void add_frame(struct inventory *inventory, unsigned used, uint32_t chunk_size)
{
	struct pack_set *set = &inventory->set;
	struct pack *pack = &set->packs.items[set->packs.count - 1];
	uint32_t number = (uint32_t)set->frames.count, size = CHUNKS * chunk_size;

	*array_add(&set->frames) = (struct pack_frame){
		.pack = (uint32_t)set->packs.count - 1,
		.packed_size = size,
		.size = size,
		.chunk_count = CHUNKS,
	};
	for (unsigned i = 0; i < CHUNKS; i++)
		*array_add(&inventory->index.chunks) = (struct chunk){
			.frame = number, .size = chunk_size, .is_dense = true, .is_used = i < used
		};
	pack->frame_count++;
	pack->size += size;
	inventory_end_pass(inventory);
}

static void add_pack(struct inventory *inventory, int64_t days_old)
{
	*array_add(&inventory->set.packs) =
		(struct pack){ .created = clock_wall() / SECOND - days_old * DAY_IN_SECONDS,
			       .first_frame = (uint32_t)inventory->set.frames.count };
	inventory->parent_packs++;
}

/* Frees the inventory, and gives a letter for each frame: "r" if it is retired, and "k" if it is kept. */
static const char *fates(struct inventory *inventory)
{
	static char letters[64];
	size_t count = inventory->set.frames.count;

	for (size_t i = 0; i < count; i++)
		letters[i] = inventory->set.frames.items[i].is_retired ? 'r' : 'k';
	letters[count] = '\0';
	inventory_free(inventory);
	return letters;
}

/* In `packs`, a digit or "x" for ten is a frame with that many chunks in use, and a space starts a new pack.
 */
static const char *after_upkeep(const char *packs, bool needs_pass)
{
	struct inventory inventory = { 0 };
	struct error error;

	add_pack(&inventory, 0);
	for (; *packs; packs++) {
		if (*packs == ' ')
			add_pack(&inventory, 0);
		else
			add_frame(&inventory, *packs == 'x' ? CHUNKS : (unsigned)(*packs - '0'), 100 * KIB);
	}
	ck_assert(upkeep_retire_wasteful(&inventory, false, &error));
	ck_assert(upkeep_needs_pass(&inventory) == needs_pass);
	return fates(&inventory);
}

START_TEST(a_little_waste_is_borne_and_unused_frames_cost_no_second_pass)
{
	ck_assert_str_eq(after_upkeep("xx8x0", false), "kkkkr");
}
END_TEST

START_TEST(the_emptiest_frames_go_until_a_restore_fetches_little_waste)
{
	ck_assert_str_eq(after_upkeep("x8x1x2", true), "kkkrkr");
}
END_TEST

START_TEST(a_pack_goes_when_the_store_holds_it_for_a_few_live_frames)
{
	ck_assert_str_eq(after_upkeep("x0000 xx", true), "rrrrrkk");
}
END_TEST

START_TEST(the_smallest_packs_are_joined_when_there_are_too_many)
{
	struct inventory inventory = { 0 };
	struct error error;

	for (uint32_t i = 1; i <= 32; i++) {
		add_pack(&inventory, 0);
		add_frame(&inventory, CHUNKS, i * (uint32_t)KIB);
	}
	ck_assert(upkeep_retire_wasteful(&inventory, false, &error));
	ck_assert_str_eq(fates(&inventory), "rrrrrrrrkkkkkkkkkkkkkkkkkkkkkkkk");
}
END_TEST

START_TEST(a_pack_that_is_old_or_from_the_future_is_retired)
{
	static const int64_t days_old[] = { 6, 8, 0, -2 };
	struct inventory inventory = { 0 };

	for (size_t i = 0; i < COUNT_OF(days_old); i++) {
		add_pack(&inventory, days_old[i]);
		add_frame(&inventory, CHUNKS, KIB);
	}
	upkeep_retire_old(&inventory, 7 * SECOND * DAY_IN_SECONDS);
	ck_assert_str_eq(fates(&inventory), "krkr");
}
END_TEST

UNIT_MAIN("upkeep", a_little_waste_is_borne_and_unused_frames_cost_no_second_pass,
	  the_emptiest_frames_go_until_a_restore_fetches_little_waste,
	  a_pack_goes_when_the_store_holds_it_for_a_few_live_frames,
	  the_smallest_packs_are_joined_when_there_are_too_many,
	  a_pack_that_is_old_or_from_the_future_is_retired)
