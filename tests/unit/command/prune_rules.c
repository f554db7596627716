#include "command/prune_rules.h"

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "unit.h"

#define DAY (SECOND * 60 * 60 * 24)
#define NOW (1000 * DAY)
#define DIGESTS ".0123456789ab.0123456789ab."

static struct store_object objects[16];
static struct surveyed_key keys[COUNT_OF(objects)];
static struct known_pack packs[] = { { "first", 100 }, { "second", 100 } };
static size_t both_packs[] = { 0, 1 };
static struct survey survey = { .keys.items = keys, .packs = { packs, COUNT_OF(packs) } };
static struct prune_rules rules = {
	.prefix = "", .older_than = -1, .unused_for = -1, .max_size = UINT64_MAX, .keep_newest = UINT64_MAX
};

/* Adds an archive of 10 bytes. */
static struct surveyed_key *saved(const char *key, int days_ago)
{
	size_t index = survey.keys.count++;

	objects[index] = (struct store_object){ (char *)key, 10, NOW - days_ago * DAY };
	keys[index] = (struct surveyed_key){ .object = &objects[index],
					     .last_use = objects[index].modified,
					     .is_under_prefix = true,
					     .finding = FINDING_OURS,
					     .first_twin = index };
	return &keys[index];
}

/* `wanted` has a digit for each key that goes: its place in the order of the calls to `saved`. */
static void expect_doomed(const char *wanted)
{
	AUTO_FREE const struct surveyed_key **doomed = prune_rules_judge(&rules, NOW, &survey);
	char got[COUNT_OF(keys) + 1] = "";

	for (size_t i = 0; doomed[i]; i++)
		got[i] = (char)('0' + (doomed[i] - keys));
	ck_assert_str_eq(got, wanted);
}

START_TEST(age_goes_by_the_save_and_disuse_by_the_mark)
{
	saved("marked", 30)->last_use = NOW - DAY;
	saved("old", 20);
	saved("new", 2);
	saved("undated", 1000);
	rules.unused_for = 7 * DAY;
	expect_doomed("1");
	rules.older_than = 25 * DAY;
	expect_doomed("10");
}

START_TEST(newest_are_spared_whatever_the_other_rules_say)
{
	saved("a", 30);
	saved("b", 20);
	saved("c", 10);
	rules.keep_newest = 2;
	expect_doomed("0");
	rules.older_than = 0;
	rules.max_size = 0;
	expect_doomed("0");
}

START_TEST(only_our_own_unchanged_archives_under_the_prefix_can_go)
{
	saved("foreign", 9)->finding = FINDING_FOREIGN;
	saved("unread", 9)->finding = FINDING_NONE;
	saved("elsewhere", 9)->is_under_prefix = false;
	saved("saved again", 9)->is_newer_than_listed = true;
	saved("ours", 9);
	rules.keep_newest = 0;
	expect_doomed("4");
}

START_TEST(pack_counts_once_and_nothing_older_stays_once_a_key_does_not_fit)
{
	saved("small", 4);
	saved("with both packs", 3)->packs = (__typeof__(keys->packs)){ both_packs, 2, 2 };
	saved("with one", 2)->packs = (__typeof__(keys->packs)){ both_packs, 1, 1 };
	saved("with the same one", 1)->packs = keys[2].packs;
	rules.max_size = 240;
	expect_doomed("");
	rules.max_size = 229;
	expect_doomed("01");
}

START_TEST(twins_count_once_and_stay_together)
{
	for (size_t i = 0; i < 6; i++)
		saved("k", 3 - (int)(i % 3))->first_twin = i % 3;
	rules.keep_newest = 2;
	expect_doomed("03");
	rules.keep_newest = UINT64_MAX;
	rules.max_size = 20;
	expect_doomed("03");

	rules.max_size = UINT64_MAX;
	rules.unused_for = DAY + 1;
	keys[3].last_use = NOW;
	expect_doomed("14");
}

START_TEST(per_cache_counts_within_a_name_a_system_a_variant_and_a_branch)
{
	saved("go.linux" DIGESTS "any.7.main.test.files.c1", 9);
	saved("go.linux.ffffffffffff.0123456789ab.any.8.main.test.other.c2", 8);
	saved("go.linux" DIGESTS "any.7.main.lint.files.c1", 9);
	saved("go.linux" DIGESTS "any.7.fix.test.files.c1", 9);
	saved("go.alpine" DIGESTS "any.7.main.test.files.c1", 9);
	saved("npm.linux" DIGESTS "none.none.main.old", 7);
	saved("npm.linux" DIGESTS "none.none.main.new", 6);
	saved("by.hand.with.many.dots.in.its.name", 9);
	saved("by.hand.with.many.dots.in.its.other", 8);
	rules.keep_newest = 1;
	rules.per_cache = true;
	expect_doomed("05");
}

UNIT_MAIN("prune rules", age_goes_by_the_save_and_disuse_by_the_mark,
	  newest_are_spared_whatever_the_other_rules_say,
	  only_our_own_unchanged_archives_under_the_prefix_can_go,
	  pack_counts_once_and_nothing_older_stays_once_a_key_does_not_fit,
	  twins_count_once_and_stay_together, per_cache_counts_within_a_name_a_system_a_variant_and_a_branch)
