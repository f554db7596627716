#include "cli/options/value.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/text/units.h"

#define DIGITS "0123456789"

static bool is_among(const char *text, const char *words, int (*compare)(const char *, const char *, size_t))
{
	while (*words) {
		size_t length = strcspn(words, " ");

		if (strlen(text) == length && compare(text, words, length) == 0)
			return true;
		words += length + (words[length] == ' ');
	}
	return false;
}

static bool set_switch(int *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (!text || is_among(text, "1 true yes on", strncasecmp))
		*field = option->value;
	else if (!is_among(text, "0 false no off", strncasecmp))
		return fail(error, ERROR_USAGE, "'%s' is neither true nor false", text);
	else if (*field == option->value)
		*field = 0;
	return true;
}

static bool set_count(uint64_t *field, const struct option_spec *option, const char *text,
		      struct error *error)
{
	if (option->choices && strcmp(text, option->choices) == 0) {
		*field = 0;
		return true;
	}
	errno = 0;
	*field = strtoull(text, NULL, 10);

	bool valid = text[strspn(text, DIGITS)] == '\0' && errno == 0 && *field >= option->least;

	if (option->most == 0)
		return valid || fail(error, ERROR_USAGE, "'%s' is not a whole number of at least %" PRIu64,
				     text, option->least);
	return (valid && *field <= option->most) ||
	       fail(error, ERROR_USAGE, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64 "%s%s",
		    text, option->least, option->most, option->choices ? ", or " : "",
		    option->choices ? option->choices : "");
}

static bool set_size(uint64_t *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (!units_parse_size(text, field, error))
		return false;
	if (*field < option->least)
		return fail(error, ERROR_USAGE, "'%s' is too small: the least is %s", text,
			    units_size(option->least).text);
	if (option->most && *field > option->most)
		return fail(error, ERROR_USAGE, "'%s' is too large: the most is %s", text,
			    units_size(option->most).text);
	return true;
}

static bool set_time(int64_t *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (!units_parse_time(text, field, error))
		return false;
	return (uint64_t)*field >= option->least || fail(error, ERROR_USAGE, "it must be more than zero");
}

static bool set_share(double *field, const char *text, struct error *error)
{
	char *end;

	if (strcmp(text, "auto") == 0 || strcmp(text, "off") == 0) {
		*field = text[0] == 'a' ? OPTIONS_SPLIT_AUTO : OPTIONS_SPLIT_OFF;
		return true;
	}
	*field = strtod(text, &end);
	/* strtod also takes signs, hexadecimal and "nan". */
	if (*end || text[strspn(text, DIGITS ".")] || *field > 1)
		return fail(error, ERROR_USAGE, "'%s' is not a share from 0 to 1, auto or off", text);
	return true;
}

static bool set_field(void *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (option->type == OPTION_SWITCH)
		return set_switch(field, option, text, error);
	if (!*text)
		return fail(error, ERROR_USAGE, "the value is empty");

	switch (option->type) {
	case OPTION_COUNT:
		return set_count(field, option, text, error);
	case OPTION_SIZE:
		return set_size(field, option, text, error);
	case OPTION_TIME:
		return set_time(field, option, text, error);
	case OPTION_SHARE:
		return set_share(field, text, error);
	case OPTION_LIST:
		strings_add(field, text);
		return true;
	default:
		if (option->choices && !is_among(text, option->choices, strncmp))
			return fail(error, ERROR_USAGE, "'%s' is not one of: %s", text, option->choices);
		*(const char **)field = text;
		return true;
	}
}

bool value_set(struct options *options, const struct option_spec *option, const char *origin,
	       const char *text, struct error *error)
{
	return set_field((char *)options + option->field, option, text, error) ||
	       fail(error, error->kind, "%s: %s", origin, error->message);
}
