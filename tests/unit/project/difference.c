#include "cachepipe/project/difference.h"

#include "unit.h"

#define KEY "npm.linux.tools.paths.variant.period.main.files.commit"

static const char *described(const char *facts, const char *other_key, const char *other_facts)
{
	static struct buffer text;

	buffer_free(&text);
	difference_describe(KEY, facts, other_key, other_facts, &text);
	return buffer_text(&text);
}

START_TEST(an_earlier_part_outweighs_all_that_follow)
{
	ck_assert_uint_eq(difference_distance(KEY, KEY), 0);
	ck_assert_uint_gt(difference_distance(KEY, "npm.linux.X.paths.variant.period.main.files.commit"),
			  difference_distance(KEY, "npm.linux.tools.X.X.X.X.X.X"));
	ck_assert_uint_gt(difference_distance(KEY, "npm.linux.tools.paths.variant.period.main.files.X"), 0);
}
END_TEST

START_TEST(facts_are_fetched_only_for_parts_that_are_digests)
{
	ck_assert(!difference_needs_facts(KEY, "npm.X.tools.paths.X.X.X.files.X"));
	ck_assert(difference_needs_facts(KEY, "npm.linux.tools.paths.variant.period.main.X.commit"));
}
END_TEST

START_TEST(the_variant_of_results_follows_the_branch)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };

	difference_describe("go.s.t.p.any.1.main.debug.files.commit", "{}",
			    "go.s.t.p.any.1.main.release.files.commit", "", &text);
	ck_assert_str_eq(buffer_text(&text), "the variant");
}
END_TEST

START_TEST(differing_facts_are_named)
{
	ck_assert_str_eq(described("{\"tools\": {\"node\": [\"1\", \"v22\"], \"same\": [\"3\", \"\"], "
				   "\"$CI\": [\"4\", \"\"]}}",
				   "npm.linux.X.paths.variant.period.main.files.X",
				   "{\"tools\": {\"node\": [\"2\", \"v20\"], \"same\": [\"3\", \"\"], "
				   "\".npmrc\": [\"5\", \"\"]}}"),
			 "node (v20 there, v22 here), $CI (only here), .npmrc (only there), the commit");
}
END_TEST

START_TEST(a_long_list_is_cut)
{
	ck_assert_str_eq(
		described("{\"files\": {\"a\": [1], \"b\": [1], \"c\": [1], \"d\": [1], \"e\": [1]}}",
			  "npm.linux.tools.paths.variant.period.main.X.commit",
			  "{\"files\": {\"a\": [2], \"b\": [2], \"c\": [2], \"d\": [2], \"e\": [2]}}"),
		"a, b, c and 2 more");
}
END_TEST

START_TEST(without_usable_facts_the_part_is_named)
{
	static const char *const unusable[] = { "", "{", "[1]", "{\"tools\": {}}" };

	for (size_t i = 0; i < COUNT_OF(unusable); i++)
		ck_assert_str_eq(described("{\"files\": {\"a\": [\"1\", \"\"]}}",
					   "npm.linux.tools.paths.variant.period.other.X.commit",
					   unusable[i]),
				 "the branch, the files of the key");
}
END_TEST

UNIT_MAIN("difference", an_earlier_part_outweighs_all_that_follow,
	  facts_are_fetched_only_for_parts_that_are_digests, the_variant_of_results_follows_the_branch,
	  differing_facts_are_named, a_long_list_is_cut, without_usable_facts_the_part_is_named)
