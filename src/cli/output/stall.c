#include "cli/output/stall.h"

#include <stdio.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/units.h"

#define TICK (10 * MILLISECOND)

/* Rounds each stage down, and gives the ticks that the rounded total has over to the largest remainders. */
static double round_to_ticks(const struct ledger *ledger, double seconds[STAGE_COUNT])
{
	int64_t ticks[STAGE_COUNT], remainders[STAGE_COUNT];
	int64_t total = (ledger_elapsed(ledger) + TICK / 2) / TICK, spare = total;

	for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
		ticks[stage] = ledger->spent[stage] / TICK;
		remainders[stage] = ledger->spent[stage] % TICK;
		spare -= ticks[stage];
	}
	for (; spare > 0; spare--) {
		enum stage largest = 0;

		for (enum stage stage = 1; stage < STAGE_COUNT; stage++)
			if (remainders[stage] > remainders[largest])
				largest = stage;
		ticks[largest]++;
		remainders[largest] = -1;
	}
	for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
		seconds[stage] = (double)ticks[stage] / 100;
	return (double)total / 100;
}

struct stall_line stall_line(const struct report *report, bool saving)
{
	double spent[STAGE_COUNT], elapsed = round_to_ticks(&report->ledger, spent);
	double exact = (double)ledger_elapsed(&report->ledger) / (double)SECOND;
	struct units_text rate =
		units_size(exact > 0 ? (uint64_t)((double)report->archive_bytes / exact) : 0);
	struct units_text archive = units_size(report->archive_bytes);
	struct units_text content = units_size(report->content_bytes);
	struct stall_line line;

	if (saving)
		snprintf(line.text, sizeof(line.text),
			 "Packed and uploaded %s in %.2fs (%s/s), compressed from %s - "
			 "blocked on reading files %.2fs, on compression %.2fs, on upload %.2fs",
			 archive.text, elapsed, rate.text, content.text, spent[STAGE_FILES],
			 spent[STAGE_CODEC], spent[STAGE_NETWORK]);
	else
		snprintf(line.text, sizeof(line.text),
			 "Downloaded and unpacked %s in %.2fs (%s/s), decompressed to %s - "
			 "blocked on download %.2fs, on decompression %.2fs, on writing files %.2fs",
			 archive.text, elapsed, rate.text, content.text, spent[STAGE_NETWORK],
			 spent[STAGE_CODEC], spent[STAGE_FILES]);
	return line;
}
