#include "project/tools.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/process/program.h"
#include "cachepipe/base/thread.h"

#define SECONDS_BEFORE_NAMING 3

/* A version manager may fetch the whole tool on its first use. Once one tool has hung, patience is short. */
#define MOST_SECONDS 18
#define MOST_SECONDS_AFTER_A_HANG 3

#define LARGEST_ANSWER (64 * MIB)

struct answer {
	char *directory, *command;
	bool is_failure;
	char *text; /* What the tool printed, or what went wrong. */
};

/* Some tools colour even a bare path when the CI asks for colour, and some look for updates when run. */
static const char *const plain_output[] = {
	"NO_COLOR=1",
	"FORCE_COLOR",
	"CLICOLOR_FORCE",
	"PY_COLORS=0",
	"CARGO_TERM_COLOR=never",
	"YARN_ENABLE_COLORS=0",
	"NPM_CONFIG_COLOR",
	"npm_config_color",
	"npm_config_update_notifier=false",
	NULL,
};

struct reminder {
	struct cancel answered;
	const struct warnings *warnings;
	const char *command;
};

static void remind(void *context)
{
	struct reminder *reminder = context;

	if (cancel_sleep(&reminder->answered, SECONDS_BEFORE_NAMING * SECOND))
		warning(reminder->warnings, "still waiting for '%s'", reminder->command);
}

static bool run_tool(struct tools *tools, struct program *tool, struct buffer *output, struct error *error)
{
	struct reminder reminder = { .warnings = tools->warnings, .command = tool->title };
	struct thread timer = { 0 };
	int64_t start = clock_now();

	cancel_init(&reminder.answered, NULL);

	bool ok = thread_start(&timer, "reminder", 1, remind, &reminder, error) &&
		  program_run(tool, output, tools->cancel, error);

	/* Standard error comes second, since the chatter of a first use there must not change a key. */
	if (ok && output->size == 0) {
		tool->errors = PROGRAM_STDERR_MERGED;
		ok = program_run(tool, output, tools->cancel, error);
	}
	cancel_raise(&reminder.answered, &(struct error){ .kind = ERROR_CANCELLED });
	thread_join(&timer);
	cancel_destroy(&reminder.answered);
	if (!ok && clock_now() - start >= tool->most_seconds * SECOND)
		strings_add(&tools->silent, tool->words->items[0]);
	return ok;
}

static bool ask(struct tools *tools, const char *directory, const char *command, struct buffer *output,
		struct error *error)
{
	CLEANUP(strings_free) struct strings words = { 0 };
	struct program tool = {
		.words = &words,
		.title = command,
		.directory = directory,
		.settings = plain_output,
		.largest_output = LARGEST_ANSWER,
		.most_seconds = tools->silent.count > 0 ? MOST_SECONDS_AFTER_A_HANG : MOST_SECONDS,
	};

	if (!program_split(command, command, &words, error))
		return false;
	if (strings_have(&tools->silent, words.items[0]))
		return fail(error, ERROR_FAILED, "%s does not answer", words.items[0]);
	return run_tool(tools, &tool, output, error);
}

static const struct answer *find_answer(const struct tools *tools, const char *directory, const char *command)
{
	for (size_t i = 0; i < tools->answers.count; i++) {
		const struct answer *answer = &tools->answers.items[i];

		if (strcmp(answer->command, command) == 0 && strcmp(answer->directory, directory) == 0)
			return answer;
	}
	return NULL;
}

const char *tools_ask(struct tools *tools, const char *directory, const char *command, struct error *error)
{
	const struct answer *known = find_answer(tools, directory, command);

	if (!known) {
		CLEANUP(buffer_free) struct buffer output = { 0 };
		bool ok = ask(tools, directory, command, &output, error);

		if (!cancel_check(tools->cancel, error))
			return NULL;

		struct answer *answer = array_add(&tools->answers);

		*answer = (struct answer){ .directory = text_copy(directory),
					   .command = text_copy(command),
					   .is_failure = !ok,
					   .text = text_copy(ok ? buffer_text(&output) : error->message) };
		known = answer;
	}
	if (!known->is_failure)
		return known->text;
	error_set(error, ERROR_FAILED, "%s", known->text);
	return NULL;
}

void tools_forget(struct tools *tools)
{
	for (size_t i = 0; i < tools->answers.count; i++) {
		free(tools->answers.items[i].directory);
		free(tools->answers.items[i].command);
		free(tools->answers.items[i].text);
	}
	tools->answers.count = 0;
}

void tools_free(struct tools *tools)
{
	tools_forget(tools);
	free(tools->answers.items);
	strings_free(&tools->silent);
}
