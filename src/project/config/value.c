#include "project/config/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/process/program.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/fs/path/path.h"
#include "project/expand.h"

#define MOST_ITEMS 1000

bool value_is_list(enum field_type type)
{
	return type == TYPE_LIST || type == TYPE_PATHS || type == TYPE_COMMANDS;
}

static bool check_characters(const char *text, struct error *error)
{
	static const char *const curly_quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d" };

	if (!*text || strcmp(text, "!") == 0)
		return fail(error, ERROR_USAGE, "a value is empty");
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			return fail(error, ERROR_USAGE, "'%s' has a control character", text);
	for (size_t i = 0; i < COUNT_OF(curly_quotes); i++)
		if (text_starts_with(text, curly_quotes[i]))
			return fail(error, ERROR_USAGE, "%s has curly quotes (write straight ones)", text);
	if (strstr(text, "\u00a0"))
		return fail(error, ERROR_USAGE, "'%s' has a no-break space (write a plain one)", text);
	return true;
}

/* A name goes into keys, the names of outputs and those of variables. */
static bool check_name(const char *text, struct error *error)
{
	bool is_plain = isalnum((unsigned char)*text) && strlen(text) <= SPEC_LONGEST_NAME;

	for (const char *at = text; *at; at++)
		is_plain = is_plain && (isalnum((unsigned char)*at) || *at == '-' || *at == '_');
	return is_plain || fail(error, ERROR_USAGE,
				"'%s' must be up to %d letters, digits, - and _, and start with neither sign",
				text, SPEC_LONGEST_NAME);
}

static bool check_kind(const char *text, struct error *error)
{
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		if (strcmp(text, spec_kinds[kind]) == 0)
			return true;
	return fail(error, ERROR_USAGE, "'%s' is not one of: downloads installed outputs", text);
}

static bool check_period(const char *text, struct error *error)
{
	int64_t period;

	if (strcmp(text, "never") == 0)
		return true;
	if (!units_parse_time(text, &period, error))
		return false;
	return period >= 3600 * SECOND ||
	       fail(error, ERROR_USAGE, "'%s' is under an hour (write a unit, as in 30d)", text);
}

static bool check_command(const char *text, struct error *error)
{
	static const char *const operators[] = { "|", "||", "&&", ";", ">", "<", "2>&1" };
	struct strings words = { 0 };
	bool ok = expand_check(text, error) && program_split(text, "the command", &words, error);

	for (size_t i = 0; ok && i < COUNT_OF(operators); i++)
		if (spec_list_has(&words, operators[i]))
			ok = fail(error, ERROR_USAGE,
				  "'%s' means nothing without a shell (write sh -c '...')", operators[i]);
	if (!ok)
		error->kind = ERROR_USAGE;
	strings_free(&words);
	return ok;
}

static bool add_switch(const char *text, struct strings *values, struct error *error)
{
	static const char *const spellings[] = { "true", "false", "yes", "no", "on", "off" };

	for (size_t i = 0; i < COUNT_OF(spellings); i++)
		if (strcasecmp(text, spellings[i]) == 0)
			return strings_add(values, spellings[i % 2]) || fail_memory(error);
	return fail(error, ERROR_USAGE, "'%s' is neither true nor false", text);
}

static bool add_directory(const char *text, struct strings *values, struct error *error)
{
	char *normal = path_normal(text);
	bool ok = normal || fail_memory(error);

	if (ok && !name_is_valid(normal))
		ok = fail(error, ERROR_USAGE, "'%s' is not a relative path below the working directory",
			  text);
	ok = ok && (strings_add(values, normal) || fail_memory(error));
	free(normal);
	return ok;
}

static bool check(enum field_type type, const char *text, struct error *error)
{
	switch (type) {
	case TYPE_NAME:
		return check_name(text, error);
	case TYPE_KIND:
		return check_kind(text, error);
	case TYPE_TIME:
		return check_period(text, error);
	case TYPE_PATHS:
		return expand_check(text, error);
	case TYPE_COMMANDS:
		return check_command(text, error);
	default:
		return true;
	}
}

bool value_add(enum field_type type, const char *text, struct strings *values, struct error *error)
{
	if (values->count == MOST_ITEMS)
		return fail(error, ERROR_USAGE, "more than %d items", MOST_ITEMS);
	if (!check_characters(text, error) || !check(type, text, error))
		return false;
	if (type == TYPE_SWITCH)
		return add_switch(text, values, error);
	if (type == TYPE_DIRECTORY)
		return add_directory(text, values, error);
	return strings_add(values, text) || fail_memory(error);
}
