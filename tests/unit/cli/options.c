#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cli/options/parse.h"
#include "unit.h"

static struct options options;
static struct error error;

/* Parses a command line whose arguments hold no spaces. */
static bool parses(const char *line)
{
	static char copy[256], *argv[32] = { "cachepipe" };
	size_t count = 1;
	char *rest;

	options_free(&options);
	snprintf(copy, sizeof(copy), "%s", line);
	for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
		argv[count++] = word;
	argv[count] = NULL;
	return parse(argv, &options, &error);
}

static bool refuses(const char *line, const char *words)
{
	return !parses(line) && error.kind == ERROR_USAGE && strstr(error.message, words);
}

START_TEST(options_stand_anywhere_and_in_every_spelling)
{
	clearenv();
	ck_assert(parses("--level 9 save -vj4 key --memory=1.5g a -C dir b --timeout 5m"));
	ck_assert(options.command == COMMAND_SAVE && options.arguments.count == 3);
	ck_assert(options.level == 9 && options.workers == 4 && options.verbosity == 1);
	ck_assert(options.memory == 1536 * MIB && options.timeout == 300 * SECOND);
	ck_assert_str_eq(options.directory, "dir");
}
END_TEST

START_TEST(two_dashes_end_the_options_or_start_the_command)
{
	clearenv();
	ck_assert(parses("save -- -key --json"));
	ck_assert(options.arguments.count == 2 && !options.json);
	ck_assert(parses("run key path -- make --help -- -q"));
	ck_assert(options.arguments.count == 2 && !options.help && options.verbosity == 0);
	ck_assert_str_eq(options.program[3], "-q");
}
END_TEST

START_TEST(json_is_known_even_after_a_mistake)
{
	ck_assert(refuses("save --bogus --level x key --json=report", "--bogus"));
	ck_assert_pstr_eq(options.json, "report");
}
END_TEST

START_TEST(option_beats_its_variable_even_a_bad_one)
{
	clearenv();
	setenv("CACHEPIPE_LEVEL", "high", 1);
	ck_assert(refuses("save key path", "CACHEPIPE_LEVEL: 'high'"));
	ck_assert(parses("save key path --level 7") && options.level == 7);
	ck_assert(parses("ls"));
}
END_TEST

START_TEST(variables_are_trimmed_and_unset_when_empty)
{
	clearenv();
	setenv("CACHEPIPE_TOKEN", " secret\r\n", 1);
	setenv("CACHEPIPE_STORE", "", 1);
	setenv("CACHEPIPE_FALLBACK_STORE", "a\r\nb c\n", 1);
	ck_assert(parses("restore key") && !options.store);
	ck_assert_str_eq(options.token, "secret");
	ck_assert_uint_eq(options.fallback_stores.count, 2);
	ck_assert_str_eq(options.fallback_stores.items[1], "b c");
	ck_assert(parses("restore key --fallback-store d") && options.fallback_stores.count == 1);
}
END_TEST

START_TEST(soft_fail_is_on_in_run_until_turned_off)
{
	clearenv();
	ck_assert(parses("restore key") && !options.soft_fail);
	ck_assert(parses("run key path -- true") && options.soft_fail);
	ck_assert(parses("run --no-soft-fail key path -- true") && !options.soft_fail);
	setenv("CACHEPIPE_SOFT_FAIL", "False", 1);
	ck_assert(parses("run key path -- true") && !options.soft_fail);
	setenv("CACHEPIPE_SOFT_FAIL", "1", 1);
	ck_assert(parses("restore key") && options.soft_fail);
	ck_assert(parses("restore --no-soft-fail key") && !options.soft_fail);
	setenv("CACHEPIPE_SOFT_FAIL", "perhaps", 1);
	ck_assert(refuses("restore key", "neither true nor false"));
}
END_TEST

START_TEST(every_switch_of_the_agent_has_a_no_form_and_no_other_has)
{
	clearenv();
	setenv("CACHEPIPE_QUIET", "true", 1);
	ck_assert(parses("restore key") && options.verbosity < 0);
	ck_assert(parses("restore key --no-quiet") && options.verbosity == 0);
	ck_assert(refuses("restore key path --no-clean", "unknown option --no-clean"));
	ck_assert(refuses("restore key --no-store", "unknown option --no-store"));
}
END_TEST

START_TEST(mistyped_words_get_a_suggestion_and_strange_ones_none)
{
	ck_assert(refuses("restroe key", "did you mean 'restore'?"));
	ck_assert(refuses("list", "did you mean 'ls'?"));
	ck_assert(refuses("save --wokers 2", "did you mean --workers?"));
	ck_assert(refuses("save --paths f", "did you mean --paths-from?"));
	ck_assert(refuses("save -json", "did you mean --json?"));
	ck_assert(refuses("frobnicate", "'frobnicate' (see"));
	ck_assert(refuses("save --zzzzzz", "--zzzzzz (see"));
}
END_TEST

START_TEST(option_does_not_swallow_the_next_one)
{
	ck_assert(refuses("restore key --fallback --clean", "--fallback needs a value"));
}
END_TEST

START_TEST(table_has_no_name_or_letter_twice)
{
	for (size_t i = 0; i < options_count; i++) {
		for (size_t j = 0; j < i; j++) {
			ck_assert_str_ne(options_table[i].name, options_table[j].name);
			ck_assert(!options_table[i].letter ||
				  options_table[i].letter != options_table[j].letter);
		}
	}
}
END_TEST

UNIT_MAIN("options", options_stand_anywhere_and_in_every_spelling,
	  two_dashes_end_the_options_or_start_the_command, json_is_known_even_after_a_mistake,
	  option_beats_its_variable_even_a_bad_one, variables_are_trimmed_and_unset_when_empty,
	  soft_fail_is_on_in_run_until_turned_off, every_switch_of_the_agent_has_a_no_form_and_no_other_has,
	  mistyped_words_get_a_suggestion_and_strange_ones_none, option_does_not_swallow_the_next_one,
	  table_has_no_name_or_letter_twice)
