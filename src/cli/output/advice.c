#include "cli/output/advice.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/units.h"

#define NOTICEABLE (50 * MILLISECOND)

/* Below this mean size, opening or creating a file costs more than moving its bytes. */
#define SMALL_FILE (64 * KIB)

/* Above it, zstd's levels cost much and gain little. */
#define HIGH_LEVEL 19

struct advisor {
	const struct advice_facts *facts;
	struct advice_line line;
	unsigned offers;
};

static PRINTF_LIKE(2) void say(struct advisor *advisor, const char *format, ...)
{
	size_t length = strlen(advisor->line.text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(advisor->line.text + length, sizeof(advisor->line.text) - length, format, arguments);
	va_end(arguments);
}

static void offer(struct advisor *advisor, const char *remedy)
{
	say(advisor, "%s%s", advisor->offers++ ? ", or " : ": try ", remedy);
}

static void offer_option(struct advisor *advisor, const char *remedy, unsigned now)
{
	offer(advisor, remedy);
	say(advisor, " (now %u)", now);
}

static bool compresses(const struct report *report)
{
	return report->archive_bytes < report->content_bytes - report->content_bytes / 10;
}

static bool has_idle_cores(const struct advice_facts *facts)
{
	return facts->report->workers < facts->cores;
}

static void advise_on_files(struct advisor *advisor)
{
	const struct report *report = advisor->facts->report;

	say(advisor, advisor->facts->saving ? "reading files" : "writing files");
	if (report->entries >= 100 && report->content_bytes / report->entries < SMALL_FILE)
		offer(advisor, "caching fewer files (--exclude)");
	if (has_idle_cores(advisor->facts))
		offer_option(advisor, "more --workers", report->workers);
	offer(advisor, "a faster disk");
}

static void advise_on_codec(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;

	say(advisor, facts->saving ? "compression" : "decompression");
	if (facts->report->foreign) {
		offer(advisor, "saving it with cachepipe, whose archives decompress on every core");
		return;
	}
	if (facts->saving && facts->level > 1)
		offer_option(advisor, "a lower --level", (unsigned)facts->level);
	if (has_idle_cores(facts))
		offer_option(advisor, "more --workers", facts->report->workers);
	else
		offer(advisor, "more cores");
}

/* Only S3 takes an upload in parts, and only requests that had to queue can use another connection. */
static bool wants_connections(const struct advice_facts *facts)
{
	unsigned connections = facts->report->connections;

	if (facts->saving && facts->store != ADVICE_S3)
		return false;
	return facts->io->peak >= connections && facts->io->data_requests > connections + facts->io->retries;
}

static void advise_on_network(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	bool remote = facts->store == ADVICE_HTTP || facts->store == ADVICE_S3;
	bool bulky = facts->report->archive_bytes >= 256 * KIB;

	say(advisor, facts->saving ? "the upload" : "the download");
	if (facts->io->retries > 0)
		offer(advisor, "finding out why requests were retried (--trace)");
	if (remote && wants_connections(facts)) {
		offer_option(advisor, "more --connections", facts->report->connections);
		say(advisor, " unless the link is full");
	}
	if (bulky && compresses(facts->report) && !facts->saving)
		offer(advisor, "saving at a higher --level");
	else if (bulky && compresses(facts->report) && facts->level < HIGH_LEVEL)
		offer_option(advisor, "a higher --level", (unsigned)facts->level);

	if (facts->store == ADVICE_PIPE)
		offer(advisor, "a faster program at the other end of the pipe");
	else if (facts->store == ADVICE_DIRECTORY)
		offer(advisor, "a faster disk for the store");
	else
		offer(advisor, bulky ? "a faster link to the store" : "a store that answers sooner");
}

struct advice_line advice_line(const struct advice_facts *facts)
{
	static void (*const advise[STAGE_COUNT])(struct advisor *) = {
		[STAGE_FILES] = advise_on_files,
		[STAGE_CODEC] = advise_on_codec,
		[STAGE_NETWORK] = advise_on_network,
	};
	const struct report *report = facts->report;
	int64_t elapsed = ledger_elapsed(&report->ledger);
	struct advisor advisor = { .facts = facts };

	say(&advisor, "%" PRIu64 " %s, median file size %s", report->entries, units_entries(report->entries),
	    units_size(report->median_file_size).text);
	for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
		if (elapsed >= NOTICEABLE && report->ledger.spent[stage] > elapsed / 2) {
			say(&advisor, " - mostly waiting for ");
			advise[stage](&advisor);
		}
	}
	return advisor.line;
}
