#include "cachepipe/base/text/units.h"

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "sandbox.h"

static struct error error;

START_TEST(sizes_read_in_every_usual_spelling)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "010", 10 },
		{ "7B", 7 },
		{ "1k", KIB },
		{ "256M", 256 * MIB },
		{ "256MiB", 256 * MIB },
		{ "256mb", 256 * MIB },
		{ "256Mi", 256 * MIB },
		{ "256 MiB", 256 * MIB },
		{ "1.5g", 1536 * MIB },
		{ ".5K", 512 },
		{ "2T", 2 * TIB },
		{ "9007199254740993", 9007199254740993 },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		uint64_t bytes;

		ck_assert_msg(units_parse_size(cases[i].text, &bytes, &error), "%s", error.message);
		ck_assert_uint_eq(bytes, cases[i].bytes);
	}
}
END_TEST

START_TEST(a_bad_size_is_refused_by_name)
{
	static const char *const cases[] = { "",         "M",   "-1",  "+1",  "1e3",
					     "0x10",     "nan", "1.5", "1.",  "1,5G",
					     "1X",       "1MM", "1 ",  "1iB", "18446744073709551616",
					     "16777216T" };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		uint64_t bytes;

		ck_assert_msg(!units_parse_size(cases[i], &bytes, &error), "took '%s'", cases[i]);
		ck_assert_int_eq(error.kind, ERROR_USAGE);
		assert_contains(error.message, cases[i]);
	}
}
END_TEST

START_TEST(times_read_as_seconds_unless_they_have_a_unit)
{
	static const struct {
		const char *text;
		int64_t milliseconds;
	} cases[] = { { "90", 90000 },  { "90s", 90000 },    { "0.3", 300 },        { "500ms", 500 },
		      { "5m", 300000 }, { "1.5h", 5400000 }, { "14d", 1209600000 }, { "2w", 1209600000 } };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		int64_t duration;

		ck_assert_msg(units_parse_time(cases[i].text, &duration, &error), "%s", error.message);
		ck_assert_int_eq(duration, cases[i].milliseconds * MILLISECOND);
	}
}
END_TEST

START_TEST(a_bad_time_is_refused)
{
	static const char *const cases[] = { "",   "s",   "-5",     "1M",
					     "1y", "inf", "36501d", "99999999999999999999" };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		int64_t duration;

		ck_assert_msg(!units_parse_time(cases[i], &duration, &error), "took '%s'", cases[i]);
		ck_assert_int_eq(error.kind, ERROR_USAGE);
	}
}
END_TEST

START_TEST(a_size_prints_in_the_largest_unit_that_fits)
{
	static const struct {
		uint64_t bytes;
		const char *text;
	} cases[] = { { 0, "0 B" },
		      { 1023, "1023 B" },
		      { KIB, "1.00 KiB" },
		      { MIB - 1, "1.00 MiB" },
		      { 56937677, "54.30 MiB" },
		      { 3 * GIB / 2, "1.50 GiB" },
		      { UINT64_MAX, "16777216.00 TiB" } };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct units_text size = units_size(cases[i].bytes);

		ck_assert_str_eq(size.text, cases[i].text);
	}
}
END_TEST

UNIT_MAIN("units", sizes_read_in_every_usual_spelling, a_bad_size_is_refused_by_name,
	  times_read_as_seconds_unless_they_have_a_unit, a_bad_time_is_refused,
	  a_size_prints_in_the_largest_unit_that_fits)
