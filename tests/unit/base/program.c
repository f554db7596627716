#include "cachepipe/base/process/program.h"

#include <errno.h>

#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct error error;
static struct buffer output;

static bool run(const char *line, struct program program)
{
	struct strings words = { 0 };

	ck_assert(program_split(line, "the line", &words, &error));
	program.words = &words;
	program.largest_output = 4 * KIB;
	program.most_seconds = program.most_seconds ? program.most_seconds : 60;
	buffer_free(&output);

	bool ok = program_run(&program, &output, &cancel, &error);
	int cause = errno;

	strings_free(&words);
	errno = cause;
	return ok;
}

START_TEST(a_command_is_cut_into_words_and_nothing_is_expanded)
{
	static const char *const wanted[] = { "/my tools/get", "$HOME;", "a b", "", "say \"\\n\"", "*" };
	struct strings words = { 0 };

	ck_assert(program_split("\"/my tools\"/get  $HOME; a\\ b '' \"say \\\"\\n\\\"\" * # why", "it",
				&words, &error));
	ck_assert_uint_eq(words.count, COUNT_OF(wanted));
	for (size_t i = 0; i < COUNT_OF(wanted); i++)
		ck_assert_str_eq(words.items[i], wanted[i]);
	ck_assert(!program_split("get 'open", "it", &words, &error));
	strings_free(&words);
}
END_TEST

START_TEST(a_program_gets_its_directory_and_settings)
{
	static const char *const settings[] = { "ADDED=1", "HOME", NULL };

	ck_assert(run(
		"sh -c 'pwd; echo $ADDED ${HOME-unset} >&2'",
		(struct program){ .directory = "/", .settings = settings, .errors = PROGRAM_STDERR_MERGED }));
	ck_assert_str_eq(buffer_text(&output), "/\n1 unset\n");
}
END_TEST

START_TEST(a_failure_quotes_the_complaint_and_differs_from_a_missing_program)
{
	ck_assert(!run("sh -c 'echo out; echo no good >&2; echo more >&2; exit 3'", (struct program){ 0 }));
	ck_assert_int_ne(errno, ENOENT);
	ck_assert_str_eq(error.message, "sh exited with status 3: no good");
	ck_assert(!run("cachepipe-has-no-such-helper", (struct program){ 0 }));
	ck_assert_int_eq(errno, ENOENT);
}
END_TEST

START_TEST(a_program_that_never_ends_is_killed)
{
	ck_assert(!run("yes", (struct program){ 0 }));
	assert_contains(error.message, "printed more than 4 KiB");
	ck_assert(!run("sleep 100", (struct program){ .most_seconds = 1 }));
	assert_contains(error.message, "took more than 1 seconds");
}
END_TEST

UNIT_MAIN("program", a_command_is_cut_into_words_and_nothing_is_expanded,
	  a_program_gets_its_directory_and_settings,
	  a_failure_quotes_the_complaint_and_differs_from_a_missing_program,
	  a_program_that_never_ends_is_killed)
