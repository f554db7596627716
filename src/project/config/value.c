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
#include "cachepipe/fs/path/units.h"
#include "project/built_in/built_in.h"
#include "project/expand.h"

#define MOST_ITEMS 1000

bool value_is_list(enum field_type type)
{
	return type == TYPE_LIST || type == TYPE_PATHS || type == TYPE_ENTRIES || type == TYPE_COMMANDS ||
	       type == TYPE_VARIABLES || type == TYPE_SETTINGS;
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
		if (strcmp(text, plan_kinds[kind]) == 0)
			return true;
	return fail(error, ERROR_USAGE, "'%s' is not one of: downloads results installed outputs", text);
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
		if (strings_have(&words, operators[i]))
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

	for (size_t i = 0; i < COUNT_OF(spellings); i++) {
		if (strcasecmp(text, spellings[i]) == 0) {
			strings_add(values, spellings[i % 2]);
			return true;
		}
	}
	return fail(error, ERROR_USAGE, "'%s' is neither true nor false", text);
}

static bool add_directory(const char *text, struct strings *values, struct error *error)
{
	AUTO_FREE char *normal = path_normal(text);

	if (!name_is_valid(normal))
		return fail(error, ERROR_USAGE, "'%s' is not a relative path below the working directory",
			    text);
	strings_add(values, normal);
	return true;
}

static bool is_variable_name(const char *text, size_t length, bool may_be_glob)
{
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)text[i]) && text[i] != '_' && !(may_be_glob && text[i] == '*'))
			return false;
	return length > 0 && !isdigit((unsigned char)*text);
}

static bool check_setting(const char *text, struct error *error)
{
	int length = (int)strcspn(text, "=");

	if (!is_variable_name(text, (size_t)length, false))
		return fail(error, ERROR_USAGE, "'%.*s' is not the name of a variable", length, text);
	return expand_check(text + length, error);
}

/* People write variables as they do in a shell or a workflow: "$CC", "${CC}", "CC CXX" or "CC, CXX". */
static bool add_variables(const char *text, struct strings *values, struct error *error)
{
	AUTO_FREE char *copy = text_copy(text);

	for (char *rest = copy, *name; (name = strsep(&rest, ", "));) {
		if (text_starts_with(name, "${") && text_ends_with(name, "}")) {
			name[strlen(name) - 1] = '\0';
			name++;
			*name = '$';
		}
		if (!*name)
			continue;
		name += *name == '$';
		if (!is_variable_name(name, strlen(name), true))
			return fail(error, ERROR_USAGE, "'%s' is not the name of a variable%s", text,
				    strchr(text, '=') ? " (set-env gives one a value)" : "");
		strings_add(values, name);
	}
	return true;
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
	case TYPE_RETENTION:
		return units_parse_retention(text, &(int64_t){ 0 }, &(unsigned){ 0 }, error);
	case TYPE_BUILT_IN:
		return built_in_find(text) || fail(error, ERROR_USAGE, "there is none called '%s'", text);
	case TYPE_ENTRIES:
		return expand_check(text, error) &&
		       (strchr(text, '$') || text_starts_with(text, "{paths}/") ||
			unit_check_glob(text, error));
	case TYPE_SETTINGS:
		return check_setting(text, error);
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
	if (values->count >= MOST_ITEMS)
		return fail(error, ERROR_USAGE, "more than %d items", MOST_ITEMS);
	if (!check_characters(text, error) || !check(type, text, error))
		return false;
	if (type == TYPE_SWITCH)
		return add_switch(text, values, error);
	if (type == TYPE_DIRECTORY)
		return add_directory(text, values, error);
	if (type == TYPE_VARIABLES)
		return add_variables(text, values, error);
	if (type == TYPE_ENTRIES && values->count > 0 &&
	    (strcmp(text, "none") == 0 || strings_have(values, "none")))
		return fail(error, ERROR_USAGE, "'none' cannot be combined with a glob");
	strings_add(values, text);
	return true;
}
