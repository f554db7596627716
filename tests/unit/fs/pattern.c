#include "cachepipe/fs/path/pattern.h"

#include <string.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/glob.h"
#include "unit.h"

static enum pattern_verdict judge(const char *lines, const char *name, bool is_directory)
{
	struct pattern_rules rules = { 0 };
	struct error error;
	char *copy = strdup(lines);

	for (char *rest = copy; rest;)
		ck_assert(pattern_rules_add(&rules, strsep(&rest, "\n"), &error));

	enum pattern_verdict verdict = pattern_rules_judge(&rules, name, is_directory);

	pattern_rules_free(&rules);
	free(copy);
	return verdict;
}

START_TEST(wildcards_stay_within_a_component)
{
	ck_assert(pattern_match("*.o", "main.o"));
	ck_assert(pattern_match("*", ".hidden"));
	ck_assert(pattern_match("a*b*c", "abbcbc"));
	ck_assert(pattern_match("src/?.c", "src/\xff.c"));
	ck_assert(!pattern_match("*.o", "src/main.o"));
	ck_assert(!pattern_match("a?b", "a/b"));
	ck_assert(!pattern_match("a[!x]b", "a/b"));
	ck_assert(!pattern_match("a**b", "a/b"));
	ck_assert(!pattern_match("a/*", "a"));
}
END_TEST

START_TEST(a_double_star_spans_components)
{
	ck_assert(pattern_match("**/go.sum", "go.sum"));
	ck_assert(pattern_match("**/go.sum", "a/b/go.sum"));
	ck_assert(pattern_match("a/**/b/c", "a/b/b/x/b/c"));
	ck_assert(pattern_match("a/**", "a/b/c"));
	ck_assert(!pattern_match("a/**", "a"));
	ck_assert(!pattern_match("**/b", "a/b/c"));
	ck_assert(!pattern_match("**/b", "ab"));
}
END_TEST

START_TEST(brackets_take_ranges_classes_and_negation)
{
	ck_assert(pattern_match("[a-c][!a-c][^/]", "bdx"));
	ck_assert(pattern_match("[]][a-][\\]]", "]-]"));
	ck_assert(pattern_match("[[:digit:]x][[:upper:]]", "7Q"));
	ck_assert(!pattern_match("[[:digit:]]", "d"));
	ck_assert(!pattern_match("[a-c]", "B"));
}
END_TEST

START_TEST(quoted_and_unclosed_marks_are_plain)
{
	ck_assert(pattern_match("a\\*", "a*"));
	ck_assert(!pattern_match("a\\*", "ab"));
	ck_assert(pattern_match("a[b", "a[b"));
	ck_assert(!pattern_is_glob("a\\*[b\\"));
	ck_assert(pattern_is_glob("a\\\\*"));
	ck_assert(pattern_is_glob("[ab]"));
}
END_TEST

/* Whether a walk by the glob looks inside the directory `name`. */
static bool is_entered(const char *text, const char *name)
{
	struct glob glob = { 0 };
	struct error error;
	glob_steps next = GLOB_FIRST_STEP;
	char *copy = strdup(name);

	ck_assert(glob_parse(&glob, text, text, &error));
	for (char *rest = *copy ? copy : NULL; rest;)
		next = glob_inside(&glob, glob_match(&glob, next, strsep(&rest, "/")));
	free(copy);
	glob_free(&glob);
	return next != 0;
}

START_TEST(a_walk_can_be_pruned)
{
	ck_assert(is_entered("a/*/c", ""));
	ck_assert(is_entered("a/*/c", "a/b"));
	ck_assert(is_entered("a/**/c", "a/x/y/c"));
	ck_assert(!is_entered("a/*/c", "a/b/c"));
	ck_assert(!is_entered("a/**", "b"));
}
END_TEST

/* A matcher that backtracks freely would never return. */
START_TEST(no_pattern_takes_exponential_time)
{
	struct buffer stars = { 0 }, letters = { 0 }, globstars = { 0 }, levels = { 0 };

	for (int i = 0; i < 100; i++)
		buffer_printf(&stars, "*a");
	buffer_printf(&letters, "aa");
	buffer_printf(&globstars, "**/a/");
	buffer_printf(&levels, "a/a/");
	buffer_printf(&stars, "b");
	buffer_printf(&globstars, "b");
	buffer_printf(&levels, "a");
	ck_assert(!pattern_match(buffer_text(&stars), buffer_text(&letters)));
	ck_assert(!pattern_match(buffer_text(&globstars), buffer_text(&levels)));
	buffer_free(&stars);
	buffer_free(&letters);
	buffer_free(&globstars);
	buffer_free(&levels);
}
END_TEST

START_TEST(a_rule_applies_at_any_depth_unless_it_has_a_slash)
{
	ck_assert_int_eq(judge("*.log", "a/b/x.log", false), PATTERN_IGNORED);
	ck_assert_int_eq(judge("log", "a/blog", false), PATTERN_SILENT);
	ck_assert_int_eq(judge("/out", "out", true), PATTERN_IGNORED);
	ck_assert_int_eq(judge("/out", "a/out", true), PATTERN_SILENT);
	ck_assert_int_eq(judge("a/out", "b/a/out", true), PATTERN_SILENT);
	ck_assert_int_eq(judge("**/out", "out", true), PATTERN_IGNORED);
}
END_TEST

START_TEST(a_final_slash_means_directories)
{
	ck_assert_int_eq(judge("out/", "a/out", true), PATTERN_IGNORED);
	ck_assert_int_eq(judge("out/", "a/out", false), PATTERN_SILENT);
}
END_TEST

START_TEST(the_last_rule_that_matches_wins)
{
	ck_assert_int_eq(judge("*.o\n!keep.o", "keep.o", false), PATTERN_KEPT);
	ck_assert_int_eq(judge("!keep.o\n*.o", "keep.o", false), PATTERN_IGNORED);
}
END_TEST

START_TEST(comments_and_trailing_spaces_count_only_when_quoted)
{
	ck_assert_int_eq(judge("#a\n\n/\n!\n  ", "#a", false), PATTERN_SILENT);
	ck_assert_int_eq(judge("\\#a", "#a", false), PATTERN_IGNORED);
	ck_assert_int_eq(judge("\\!a", "!a", false), PATTERN_IGNORED);
	ck_assert_int_eq(judge("a/  \r", "a", true), PATTERN_IGNORED);
	ck_assert_int_eq(judge("a\\  ", "a ", false), PATTERN_IGNORED);
}
END_TEST

START_TEST(the_last_rule_wins_among_literals_and_globs)
{
	ck_assert_int_eq(judge("/a/b\n!a/*", "a/b", false), PATTERN_KEPT);
	ck_assert_int_eq(judge("!a/*\n/a/b\n!c", "a/b", false), PATTERN_IGNORED);
	ck_assert_int_eq(judge("a/b\n!a/b/", "a/b", false), PATTERN_IGNORED);
	ck_assert_int_eq(judge("a/b\n!a/b/", "a/b", true), PATTERN_KEPT);
	ck_assert_int_eq(judge("/a/b", NAME_HOME "/a/b", false), PATTERN_SILENT);
}
END_TEST

UNIT_MAIN("pattern", the_last_rule_wins_among_literals_and_globs, wildcards_stay_within_a_component,
	  a_double_star_spans_components, brackets_take_ranges_classes_and_negation,
	  quoted_and_unclosed_marks_are_plain, a_walk_can_be_pruned, no_pattern_takes_exponential_time,
	  a_rule_applies_at_any_depth_unless_it_has_a_slash, a_final_slash_means_directories,
	  the_last_rule_that_matches_wins, comments_and_trailing_spaces_count_only_when_quoted)
