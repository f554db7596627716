#include "project/expand.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/process/program.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define DEEPEST_DEFAULT 8

/* A version manager may fetch the whole tool on its first use. */
#define MOST_SECONDS 300

static bool run_tool(struct tools *tools, const char *directory, const char *command, struct buffer *output,
		     struct error *error)
{
	struct strings words = { 0 };
	struct program tool = { .words = &words,
				.title = command,
				.directory = directory,
				.largest_output = MIB,
				.most_seconds = MOST_SECONDS };
	bool ok = program_split(command, command, &words, error) &&
		  program_run(&tool, output, tools->cancel, error);

	/*
	 * Standard error comes second, since it also has the chatter of a first use, which must not change a
	 * key.
	 */
	if (ok && output->size == 0) {
		tool.errors = PROGRAM_STDERR_MERGED;
		ok = program_run(&tool, output, tools->cancel, error);
	}
	strings_free(&words);
	return ok;
}

const char *tools_ask(struct tools *tools, const char *directory, const char *command, struct error *error)
{
	char *question = text_printf("%s\n%s", directory, command);
	struct buffer output = { 0 };
	size_t at = 0;
	bool ok = question || fail_memory(error);

	while (ok && at < tools->questions.count && strcmp(tools->questions.items[at], question) != 0)
		at++;
	if (ok && at == tools->questions.count) {
		ok = run_tool(tools, directory, command, &output, error);

		/* With room for the answer made first, the two lists cannot fall out of step. */
		char *answer = ok ? strdup(buffer_text(&output)) : NULL;

		if (ok &&
		    (!answer || !array_grow(&tools->answers) || !strings_add(&tools->questions, question)))
			ok = fail_memory(error);
		if (ok)
			tools->answers.items[tools->answers.count++] = answer;
		else
			free(answer);
	}
	buffer_free(&output);
	free(question);
	return ok ? tools->answers.items[at] : NULL;
}

void tools_free(struct tools *tools)
{
	strings_free(&tools->questions);
	strings_free(&tools->answers);
}

struct expansion {
	const char *whole, *at;
	struct tools *tools;
	const char *directory;
	struct buffer result;
	struct error *error;
};

/* Where `wanted` is false, as in a default that is not needed, the text is only stepped over. */
static bool expand_until(struct expansion *expansion, char end, bool wanted, unsigned depth);

static bool append(struct expansion *expansion, const char *text, size_t length)
{
	return buffer_append(&expansion->result, text, length) || fail_memory(expansion->error);
}

static bool fail_syntax(struct expansion *expansion)
{
	return fail(expansion->error, ERROR_USAGE,
		    "'%s' has a $ that is none of ${NAME}, ${NAME:-DEFAULT} and $(COMMAND) (write $$ for the "
		    "sign itself)",
		    expansion->whole);
}

static bool expand_variable(struct expansion *expansion, bool wanted, unsigned depth)
{
	bool braced = *expansion->at == '{';
	const char *start = expansion->at + braced;
	size_t length = strspn(start, NAME_LETTERS);
	bool has_default = braced && text_starts_with(start + length, ":-");
	char name[128];

	if (length == 0 || length >= sizeof(name) || depth == DEEPEST_DEFAULT)
		return fail_syntax(expansion);
	memcpy(name, start, length);
	name[length] = '\0';
	expansion->at = start + length + (has_default ? 2 : 0);

	const char *value = wanted ? getenv(name) : NULL;
	bool is_set = value && *value;

	if (has_default && !expand_until(expansion, '}', wanted && !is_set, depth + 1))
		return false;
	if (braced && *expansion->at++ != '}')
		return fail_syntax(expansion);
	if (wanted && !is_set && !has_default)
		return fail(expansion->error, ERROR_FAILED, "cannot expand '%s': %s is not set",
			    expansion->whole, name);
	return !is_set || append(expansion, value, strlen(value));
}

static bool expand_question(struct expansion *expansion, bool wanted)
{
	const char *start = expansion->at + 1, *end = strchr(start, ')');

	if (!end || end == start)
		return fail_syntax(expansion);
	expansion->at = end + 1;
	if (!wanted)
		return true;

	char *command = strndup(start, (size_t)(end - start));

	if (!command)
		return fail_memory(expansion->error);

	const char *answer = tools_ask(expansion->tools, expansion->directory, command, expansion->error);
	size_t length = answer ? strcspn(answer, "\r\n") : 0;

	if (answer && length == 0)
		error_set(expansion->error, ERROR_FAILED, "%s printed nothing", command);
	free(command);
	return length > 0 && append(expansion, answer, length);
}

static bool expand_until(struct expansion *expansion, char end, bool wanted, unsigned depth)
{
	bool ok = true;

	while (ok && *expansion->at && *expansion->at != end) {
		const char *sign = expansion->at++;

		if (*sign != '$' || *expansion->at == '$') {
			expansion->at += *sign == '$';
			ok = !wanted || append(expansion, sign, 1);
		} else if (*expansion->at == '(') {
			ok = expand_question(expansion, wanted);
		} else {
			ok = expand_variable(expansion, wanted, depth);
		}
	}
	return ok;
}

char *expand(const char *text, struct tools *tools, const char *directory, struct error *error)
{
	struct expansion expansion = {
		.whole = text, .at = text, .tools = tools, .directory = directory, .error = error
	};
	bool ok = expand_until(&expansion, '\0', true, 0);

	if (ok && expansion.result.size == 0)
		ok = fail(error, ERROR_FAILED, "'%s' expands to nothing", text);
	if (!ok)
		buffer_free(&expansion.result);
	return (char *)expansion.result.data;
}

bool expand_check(const char *text, struct error *error)
{
	return expand_until(&(struct expansion){ .whole = text, .at = text, .error = error }, '\0', false, 0);
}
