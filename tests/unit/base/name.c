#include "cachepipe/base/name.h"
#include "cachepipe/archive/median.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/path/path.h"

#include "unit.h"

START_TEST(names_are_ordered_depth_first_with_reserved_ones_last)
{
	const char *const names[] = { ".",
				      "-",
				      ".cachepipe",
				      ".cachepipe/homely",
				      "a",
				      "a/z",
				      "a.js",
				      "b",
				      "\xff",
				      ".cachepipe/home",
				      ".cachepipe/home/a",
				      ".cachepipe/root/a",
				      ".cachepipe/up/1" };

	for (size_t i = 0; i < COUNT_OF(names); i++)
		for (size_t j = 0; j < COUNT_OF(names); j++)
			ck_assert_msg((name_compare(names[i], names[j]) < 0) == (i < j), "%s, %s", names[i],
				      names[j]);
}

START_TEST(a_name_is_relative_and_never_climbs)
{
	const char *const bad[] = { "", "/", "/a", "a/", "a//b", "..", "../a", "a/..", "a/./b", "./a" };

	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert_msg(!name_is_valid(bad[i]), "%s", bad[i]);
	ck_assert(name_is_valid(".") && name_is_valid("...") && name_is_valid("a/..b/.c"));
}

START_TEST(a_reserved_name_lies_within_no_plain_one)
{
	ck_assert_str_eq(name_within("a/b/c", "a"), "b/c");
	ck_assert_str_eq(name_within("a", "a"), ".");
	ck_assert_ptr_null(name_within("ab", "a"));
	ck_assert_ptr_null(name_within(".cachepipe/home/x", "."));
	ck_assert_ptr_null(name_within(".cachepipe/home/x", ".cachepipe"));
}

static void assert_made(char *made, const char *wanted)
{
	ck_assert_str_eq(made, wanted);
	free(made);
}

START_TEST(names_are_shown_as_they_would_be_typed)
{
	assert_made(name_typed(".cachepipe/home/.m2"), "~/.m2");
	assert_made(name_typed(".cachepipe/up/2/out"), "../../out");
	assert_made(name_typed(".cachepipe/root"), "/");
}

START_TEST(paths_are_made_normal)
{
	assert_made(path_normal("/a//b/./c/../d/"), "/a/b/d");
	assert_made(path_normal("/../a/.."), "/");
	assert_made(path_normal("a/../../../b/c/.."), "../../b");
	assert_made(path_normal("./"), ".");
}

START_TEST(the_median_is_exact_for_small_and_large_sizes)
{
	struct median *median = median_new();

	ck_assert_uint_eq(median_get(median), 0);
	ck_assert(median_add(median, 9000001) && median_add(median, 7) && median_add(median, 300));
	ck_assert_uint_eq(median_get(median), 300);
	ck_assert(median_add(median, 5000001) && median_add(median, 7000001));
	ck_assert_uint_eq(median_get(median), 5000001);
	median_free(median);
}

START_TEST(a_table_keeps_its_values_as_it_grows)
{
	struct table table = { 0 };

	for (uint64_t i = 1; i <= 10000; i++)
		*table_at(&table, i % 3, i) = i;
	for (uint64_t i = 1; i <= 10000; i++)
		ck_assert_uint_eq(*table_at(&table, i % 3, i), i);
	ck_assert_uint_eq(*table_at(&table, 5, 1), 0);
	table_free(&table);
}

UNIT_MAIN("name", names_are_ordered_depth_first_with_reserved_ones_last, a_name_is_relative_and_never_climbs,
	  a_reserved_name_lies_within_no_plain_one, names_are_shown_as_they_would_be_typed,
	  paths_are_made_normal, the_median_is_exact_for_small_and_large_sizes,
	  a_table_keeps_its_values_as_it_grows)
