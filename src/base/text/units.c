#include "cachepipe/base/text/units.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"

#define DAY (86400 * SECOND)

/* Both leave room for sums: a time is added to the clock, and a size may become an `off_t`. */
#define LONGEST_TIME (36500 * DAY)
#define LARGEST_SIZE (UINT64_C(1) << 62)
#define MOST_SAVES 1000000

struct number {
	uint64_t whole; /* UINT64_MAX if it is too large. */
	double fraction;
	const char *unit;
};

/* Not strtod, which takes signs, exponents and "nan", and rounds large whole numbers. */
static bool parse_number(const char *text, struct number *number)
{
	*number = (struct number){ 0 };
	if (!isdigit((unsigned char)text[*text == '.']))
		return false;
	for (; isdigit((unsigned char)*text); text++) {
		bool fits = number->whole < UINT64_MAX / 10;

		number->whole = fits ? number->whole * 10 + (uint64_t)(*text - '0') : UINT64_MAX;
	}
	if (*text == '.' && isdigit((unsigned char)text[1])) {
		double place = 1;

		for (text++; isdigit((unsigned char)*text); text++) {
			place /= 10;
			number->fraction += (*text - '0') * place;
		}
	}
	number->unit = text + (text[0] == ' ' && text[1]);
	return true;
}

static bool scale(const struct number *number, uint64_t unit, uint64_t most, uint64_t *result)
{
	if (number->whole > most / unit)
		return false;
	*result = number->whole * unit + (uint64_t)(number->fraction * (double)unit + 0.5);
	return *result <= most;
}

/* These two return 0 for an unknown unit. */
static uint64_t size_unit(const char *name)
{
	static const char prefixes[] = "kmgt";

	if (!*name || strcasecmp(name, "b") == 0)
		return 1;

	const char *prefix = strchr(prefixes, tolower((unsigned char)*name++));
	bool known = !*name || strcasecmp(name, "b") == 0 || strcasecmp(name, "i") == 0 ||
		     strcasecmp(name, "ib") == 0;

	return prefix && known ? UINT64_C(1024) << 10 * (prefix - prefixes) : 0;
}

static uint64_t time_unit(const char *name)
{
	static const struct {
		const char *name;
		uint64_t length;
	} units[] = {
		{ "", SECOND },         { "ms", MILLISECOND }, { "s", SECOND },  { "m", 60 * SECOND },
		{ "h", 3600 * SECOND }, { "d", DAY },          { "w", 7 * DAY },
	};

	/* Case counts: whoever gives prune an age of "1M" may mean a month. */
	for (size_t i = 0; i < COUNT_OF(units); i++)
		if (strcmp(name, units[i].name) == 0)
			return units[i].length;
	return 0;
}

bool units_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
	struct number number;
	uint64_t unit = parse_number(text, &number) ? size_unit(number.unit) : 0;

	if (unit == 0 || (unit == 1 && number.fraction > 0))
		return fail(error, ERROR_USAGE, "'%s' is not a size (write it as 4096, 256M, 256MiB or 1.5G)",
			    text);
	return scale(&number, unit, LARGEST_SIZE, bytes) ||
	       fail(error, ERROR_USAGE, "the size '%s' is too large", text);
}

bool units_parse_time(const char *text, int64_t *duration, struct error *error)
{
	struct number number;
	uint64_t unit = parse_number(text, &number) ? time_unit(number.unit) : 0;
	uint64_t result;

	if (unit == 0)
		return fail(error, ERROR_USAGE,
			    "'%s' is not a time (write it as 90, 500ms, 90s, 5m, 2h or 14d)", text);
	if (!scale(&number, unit, LONGEST_TIME, &result))
		return fail(error, ERROR_USAGE, "the time '%s' is too long (the most is 100 years)", text);
	*duration = (int64_t)result;
	return true;
}

bool units_parse_retention(const char *text, int64_t *duration, unsigned *saves, struct error *error)
{
	struct number number;
	bool is_number = parse_number(text, &number);

	*duration = 0;
	*saves = 0;
	if (strcmp(text, "forever") == 0)
		return true;
	if (is_number && (strcmp(number.unit, "saves") == 0 || strcmp(number.unit, "save") == 0)) {
		if (number.fraction > 0 || number.whole == 0 || number.whole > MOST_SAVES)
			return fail(error, ERROR_USAGE, "'%s' is not a whole number of saves from 1 to %d",
				    text, MOST_SAVES);
		*saves = (unsigned)number.whole;
		return true;
	}

	/* A bare number would be seconds, which nobody who writes "14" means here. */
	if (!is_number || *number.unit == '\0' || time_unit(number.unit) == 0)
		return fail(error, ERROR_USAGE,
			    "'%s' is not a time such as 14d, a number such as '5 saves', or forever", text);
	if (!units_parse_time(text, duration, error))
		return false;
	return *duration > 0 || fail(error, ERROR_USAGE, "the time '%s' must be more than zero", text);
}

struct units_text units_size(uint64_t bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	struct units_text result;
	double value = (double)bytes;
	size_t unit = 0;

	/* Anything more would be printed as 1024.00. */
	for (; value >= 1023.995 && unit + 1 < COUNT_OF(names); unit++)
		value /= 1024;
	snprintf(result.text, sizeof(result.text), "%.*f %s", unit ? 2 : 0, value, names[unit]);
	return result;
}

const char *units_entries(uint64_t count)
{
	return count == 1 ? "entry" : "entries";
}
