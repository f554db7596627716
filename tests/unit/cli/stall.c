#include "cli/output/stall.h"

#include <math.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "unit.h"

START_TEST(save_line_is_exact)
{
	struct report report = { .archive_bytes = 56937677,
				 .content_bytes = 319 * MIB,
				 .ledger.spent = { 410 * MILLISECOND, 690 * MILLISECOND,
						   110 * MILLISECOND } };
	struct stall_line line = stall_line(&report, true);

	ck_assert_str_eq(line.text,
			 "Packed and uploaded 54.30 MiB in 1.21s (44.88 MiB/s), compressed from 319.00 MiB - "
			 "blocked on reading files 0.41s, on compression 0.69s, on upload 0.11s");
}
END_TEST

START_TEST(restore_line_is_exact)
{
	struct report report = { .archive_bytes = 56937677,
				 .content_bytes = 319 * MIB,
				 .ledger.spent = { 700 * MILLISECOND, 170 * MILLISECOND, 40 * MILLISECOND } };
	struct stall_line line = stall_line(&report, false);

	ck_assert_str_eq(
		line.text,
		"Downloaded and unpacked 54.30 MiB in 0.91s (59.67 MiB/s), decompressed to 319.00 MiB - "
		"blocked on download 0.04s, on decompression 0.17s, on writing files 0.70s");
}
END_TEST

static int64_t printed_after(const struct stall_line *line, const char *words)
{
	return llround(strtod(strstr(line->text, words) + strlen(words), NULL) * 100) * 10 * MILLISECOND;
}

static void check_sum(int64_t files, int64_t codec, int64_t network)
{
	static const char *const words[] = { "reading files ", "on compression ", "on upload " };
	struct report report = { .ledger.spent = { files, codec, network } };
	struct stall_line line = stall_line(&report, true);
	int64_t sum = 0;

	for (int stage = 0; stage < STAGE_COUNT; stage++) {
		int64_t printed = printed_after(&line, words[stage]);

		ck_assert_int_lt(llabs(printed - report.ledger.spent[stage]), 10 * MILLISECOND);
		sum += printed;
	}
	ck_assert_int_eq(sum, printed_after(&line, " in "));
	ck_assert_int_le(llabs(sum - (files + codec + network)), 5 * MILLISECOND);
}

START_TEST(printed_figures_sum_to_the_printed_time_at_every_remainder)
{
	for (int64_t i = 0; i < 1000; i++)
		check_sum(i % 10 * MILLISECOND, (120 + i / 10 % 10) * MILLISECOND, i / 100 * MILLISECOND);
}
END_TEST

START_TEST(spare_hundredth_goes_to_the_largest_remainder)
{
	struct report report = { .ledger.spent = { 103 * MILLISECOND, 4 * MILLISECOND, 2 * MILLISECOND } };
	struct stall_line line = stall_line(&report, true);

	ck_assert_ptr_nonnull(strstr(line.text, "files 0.10s, on compression 0.01s, on upload 0.00s"));
}
END_TEST

UNIT_MAIN("stall", save_line_is_exact, restore_line_is_exact,
	  printed_figures_sum_to_the_printed_time_at_every_remainder,
	  spare_hundredth_goes_to_the_largest_remainder)
