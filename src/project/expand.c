#include "project/expand.h"

#include <jansson.h>
#include <string.h>

#include "cachepipe/base/name.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define DEEPEST_DEFAULT 8

void expand_split_command(char *const *command, struct strings *words)
{
	for (; command && *command; command++) {
		for (const char *at = *command; *at;) {
			size_t length = strcspn(at, " \t\"';&|()\n");

			if (length > 0)
				strings_addf(words, "%.*s", (int)length, at);
			else if (!strchr(" \t\"'", *at))
				strings_add(words, ";");
			at += length > 0 ? length : 1;
		}
	}
}

/* The value that the command gives that option of the tool; empty if it gives none. */
static const char *find_option(const struct strings *words, const char *tool, const char *option)
{
	size_t length = strlen(option);
	bool is_tools = false;

	for (size_t i = 0; i < words->count; i++) {
		const char *word = words->items[i];
		bool is_option = is_tools && text_starts_with(word, option);

		if (is_option && word[length] == '=')
			return word + length + 1;
		if (is_option && !word[length] && i + 1 < words->count)
			return words->items[i + 1];
		is_tools = strcmp(word, ";") != 0 && (is_tools || strcmp(name_leaf(word), tool) == 0);
	}
	return "";
}

struct expansion {
	const struct expander *expander;
	const char *whole, *at;
	struct buffer result;
	struct error *error;
};

/* Where `wanted` is false, as in a default that is not needed, the text is only stepped over. */
static bool expand_until(struct expansion *expansion, char end, bool wanted, unsigned depth);

static bool fail_syntax(struct expansion *expansion)
{
	return fail(expansion->error, ERROR_USAGE,
		    "'%s' has a $ that is none of ${NAME}, ${NAME:-DEFAULT} and $(COMMAND) (write $$ for the "
		    "sign itself)",
		    expansion->whole);
}

/* Each of these three returns the value as a new string; or NULL, with the reason in the error. */

static char *value_of_question(struct expansion *expansion, char *command)
{
	const struct expander *expander = expansion->expander;
	char *pipe = strstr(command, " | .");
	const char *field = pipe ? pipe + strlen(" | .") : NULL;

	if (field && strspn(field, NAME_LETTERS) == strlen(field))
		*pipe = '\0';
	else
		field = NULL;

	const char *answer = tools_ask(expander->tools, expander->directory, command, expansion->error);
	json_auto_t *object = answer && field ? json_loads(answer, 0, NULL) : NULL;
	const char *text = field ? json_string_value(json_object_get(object, field)) : answer;
	size_t length = text ? strcspn(text, "\r\n") : 0;

	if (answer && length == 0)
		error_set(expansion->error, ERROR_FAILED, "%s printed no%s%s", command, field ? " " : "thing",
			  field ? field : "");
	return length > 0 ? text_copy_part(text, length) : NULL;
}

static char *value_of_option(struct expansion *expansion, char *tool)
{
	char *option = strchr(tool, ' ');

	*option++ = '\0';

	const char *value = find_option(expansion->expander->words, tool, option);

	/* A value that a shell would still expand is not known yet. */
	if (*value && !strpbrk(value, "$`;"))
		return text_copy(value);
	error_set(expansion->error, ERROR_FAILED, "cannot expand '%s': the command has no %s %s",
		  expansion->whole, tool, option);
	return NULL;
}

static char *value_of_variable(struct expansion *expansion, char *name)
{
	const char *value = getenv(name);

	if (value && *value)
		return text_copy(value);
	error_set(expansion->error, ERROR_FAILED, "cannot expand '%s': %s is not set", expansion->whole,
		  name);
	return NULL;
}

/* Expands what follows a dollar sign. */
static bool expand_reference(struct expansion *expansion, bool wanted, unsigned depth)
{
	bool is_braced = *expansion->at == '{';
	const char *start = expansion->at + is_braced;
	char *(*value_of)(struct expansion *, char *) = value_of_variable;
	size_t length = strspn(start, NAME_LETTERS);

	if (text_starts_with(start, is_braced ? "$(" : "(")) {
		start += is_braced ? 2 : 1;
		length = strcspn(start, ")");
		value_of = value_of_question;
	} else if (is_braced && text_starts_with(start + length, " -")) {
		length += 1 + strspn(start + length + 1, NAME_LETTERS "-.");
		value_of = value_of_option;
	}
	expansion->at = start + length;
	if (length == 0 || depth == DEEPEST_DEFAULT ||
	    (value_of == value_of_question && *expansion->at++ != ')'))
		return fail_syntax(expansion);

	bool has_default = is_braced && text_starts_with(expansion->at, ":-");
	AUTO_FREE char *reference = text_copy_part(start, length);
	AUTO_FREE char *value = wanted ? value_of(expansion, reference) : NULL;

	if (wanted && !value && (!has_default || expansion->error->kind == ERROR_CANCELLED))
		return false;
	if (has_default) {
		expansion->at += strlen(":-");
		if (!expand_until(expansion, '}', wanted && !value, depth + 1))
			return false;
	}
	if (is_braced && *expansion->at++ != '}')
		return fail_syntax(expansion);
	if (value)
		buffer_printf(&expansion->result, "%s", value);
	return true;
}

static bool expand_until(struct expansion *expansion, char end, bool wanted, unsigned depth)
{
	while (*expansion->at && *expansion->at != end) {
		char sign = *expansion->at++;

		if (sign == '$' && *expansion->at != '$') {
			if (!expand_reference(expansion, wanted, depth))
				return false;
			continue;
		}
		expansion->at += sign == '$';
		if (wanted)
			buffer_printf(&expansion->result, "%c", sign);
	}
	return true;
}

char *expand(const struct expander *expander, const char *text, struct error *error)
{
	struct expansion expansion = { .expander = expander, .whole = text, .at = text, .error = error };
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
