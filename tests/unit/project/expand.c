#include "project/expand.h"

#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct tools tools = { .cancel = &cancel };
static struct strings words;
static struct error error;

/* The expansion, which lasts until the next call; or "" after an error. */
static const char *expanded(const char *text)
{
	static char *result;

	free(result);
	result = expand(&(struct expander){ &tools, ".", &words }, text, &error);
	return result ? result : "";
}

static void run_script(char *script)
{
	strings_free(&words);
	expand_split_command((char *[]){ "sh", "-c", script, NULL }, &words);
}

START_TEST(variables_are_replaced_once)
{
	sandbox_enter();
	setenv("A", "$B", 1);
	setenv("B", "b", 1);
	ck_assert_str_eq(expanded("$A/${B}x/$$B"), "$B/bx/$B");
}
END_TEST

START_TEST(an_empty_variable_counts_as_unset)
{
	sandbox_enter();
	setenv("EMPTY", "", 1);
	ck_assert_str_eq(expanded("${EMPTY:-${UNSET:-~/.cache}}/x"), "~/.cache/x");
	ck_assert_str_eq(expanded("$EMPTY/x"), "");
	ck_assert_int_eq(error.kind, ERROR_FAILED);
	assert_contains(error.message, "EMPTY is not set");
	ck_assert_str_eq(expanded("${EMPTY:-}"), "");
	assert_contains(error.message, "expands to nothing");
}
END_TEST

START_TEST(a_tool_gives_its_first_line_or_a_field)
{
	sandbox_enter();
	sandbox_put("lines", "first\r\nsecond\n");
	sandbox_put("object", "{\"dir\": \"/there\"}");
	ck_assert_str_eq(expanded("$(cat lines)/x"), "first/x");
	ck_assert_str_eq(expanded("$(cat object | .dir)"), "/there");
	ck_assert_str_eq(expanded("${$(cat object | .other):-default}"), "default");
	ck_assert_str_eq(expanded("${$(false):-default}"), "default");
}
END_TEST

START_TEST(a_default_that_is_not_needed_runs_nothing)
{
	sandbox_enter();
	ck_assert_str_eq(expanded("${HOME:-$(touch ran)}"), sandbox);
	ck_assert_int_ne(access("ran", F_OK), 0);
	ck_assert_str_eq(expanded("${UNSET:-${$(touch ran):-x}}"), "x");
	ck_assert_int_eq(access("ran", F_OK), 0);
}
END_TEST

START_TEST(an_option_counts_only_in_the_command_of_its_tool)
{
	static const char text[] = "${npm --cache:-none}";

	run_script("cd web && /usr/bin/npm ci --cache .npm");
	ck_assert_str_eq(expanded(text), ".npm");
	ck_assert_str_eq(expanded("${yarn --cache:-none}"), "none");
	run_script("npm ci --cache=.npm");
	ck_assert_str_eq(expanded(text), ".npm");
	run_script("npm ci; eslint --cache .");
	ck_assert_str_eq(expanded(text), "none");
	run_script("npm ci --cache-min 9");
	ck_assert_str_eq(expanded(text), "none");
	run_script("npm ci --cache $DIRECTORY");
	ck_assert_str_eq(expanded(text), "none");
}
END_TEST

START_TEST(bad_syntax_is_a_usage_error)
{
	static const char *const bad[] = {
		"$",   "a$/b",    "${}",
		"${A", "${A:x}",  "$(ls",
		"$()", "${A:-$}", "${A:-${A:-${A:-${A:-${A:-${A:-${A:-${A:-${A:-x}}}}}}}}}"
	};

	ck_assert(expand_check("${A:-$(b c)}/$$/${d --e}", &error));
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert_msg(!expand_check(bad[i], &error) && error.kind == ERROR_USAGE, "%s", bad[i]);
}
END_TEST

UNIT_MAIN("expand", variables_are_replaced_once, an_empty_variable_counts_as_unset,
	  a_tool_gives_its_first_line_or_a_field, a_default_that_is_not_needed_runs_nothing,
	  an_option_counts_only_in_the_command_of_its_tool, bad_syntax_is_a_usage_error)
