/*
 * The stage that took most of the time only says where to look. A remedy is offered if the run also shows
 * that it would work: that there are cores to spare, requests that had to queue, calls that slept. Each has a
 * case in scripts/bench/advice.py, in which following it shortens the run.
 */
#include "cli/output/advice.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/units.h"

/* A shorter run is not worth anybody's attention. */
#define NOTICEABLE SECOND

/* Below this mean size, opening or creating a file costs more than moving its bytes. */
#define SMALL_FILE (64 * KIB)

/* Less than this takes a few round trips, whatever the link can carry. */
#define BULKY (256 * KIB)

/* Above it, zstd's levels cost much and gain little. */
#define HIGH_LEVEL 19

/* So many times the workers or connections make a difference that shows. */
#define STEP 4
#define LEAST_WAITING_WORKERS 16
#define MOST_WORKERS 64
#define MOST_CONNECTIONS 128

/* What a connection holds: beside its part, and in a download whose pieces may shrink. */
#define CONNECTION_MEMORY (256 * KIB)
#define DOWNLOAD_MEMORY (2 * MIB)

/* Advised memory is rounded up to this. */
#define MEMORY_STEP (32 * MIB)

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

/* The content that went through zstd. */
static uint64_t moved_bytes(const struct report *report)
{
	return report->content_bytes - least(report->reused_bytes, report->content_bytes);
}

static bool compresses(const struct report *report)
{
	return report->archive_bytes < moved_bytes(report) - moved_bytes(report) / 10;
}

/* How many were at work, on average. */
static double busy_cores(const struct report *report)
{
	return (double)report->usage.cpu_time / (double)ledger_elapsed(&report->ledger);
}

static unsigned usable_cores(const struct advice_facts *facts)
{
	return (unsigned)least(facts->report->workers, facts->cores);
}

/* What the user gives is shared by the caches that are moved at once. */
static unsigned sharers(const struct advice_facts *facts)
{
	return (unsigned)most(facts->at_once, 1);
}

static bool memory_limits_workers(const struct advice_facts *facts)
{
	const struct agent *agent = facts->agent;

	return facts->report->workers < (agent->workers ? agent->workers / sharers(facts) : facts->cores);
}

/* For a stage that computes, and has work for more threads. */
static void offer_parallelism(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	const struct report *report = facts->report;

	if (report->workers >= facts->cores) {
		offer(advisor, "more cores");
	} else if (memory_limits_workers(facts)) {
		offer(advisor, "more --memory");
		say(advisor, " (now %s, which holds the workers to %u)",
		    units_size(report->memory * sharers(facts)).text, report->workers);
	} else {
		offer_option(advisor, "more --workers", report->workers);
	}
}

/* Cores stood idle, and not because other programs had taken them. */
static bool calls_wait(const struct advice_facts *facts)
{
	const struct report *report = facts->report;

	return busy_cores(report) < usable_cores(facts) / 2.0 &&
	       report->usage.sleeps > 2 * report->usage.preemptions;
}

/* Waits for small files overlap, however few the cores. Large ones come at the disk's own speed. */
static void offer_waiting_workers(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	const struct report *report = facts->report;
	bool has_small_files = report->entries >= 100 && report->content_bytes / report->entries < SMALL_FILE;
	uint64_t wanted = most((uint64_t)report->workers * STEP, LEAST_WAITING_WORKERS);

	if (!has_small_files || report->usage.sleeps < report->entries / 10 ||
	    report->workers >= MOST_WORKERS)
		return;
	offer_option(advisor, "more --workers", report->workers);
	say(advisor, ", such as %" PRIu64 "%s, since the file calls wait",
	    least(wanted, MOST_WORKERS) * sharers(facts),
	    facts->agent->memory || memory_limits_workers(facts) ? " with more --memory" : "");
}

/* Leaving files out would be quicker too, but only the user knows which ones the build can do without. */
static void advise_on_files(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;

	say(advisor, facts->saving ? "reading files" : "writing files");
	if (calls_wait(facts)) {
		offer_waiting_workers(advisor);
		offer(advisor, "a faster disk");
	} else if (busy_cores(facts->report) > usable_cores(facts) * 0.75) {
		offer_parallelism(advisor);
	}
}

/* Up to the default, zstd passes over what does not compress as fast at one level as at another. */
static bool lower_level_is_faster(const struct advice_facts *facts)
{
	const struct report *report = facts->report;
	bool mostly_hashed = report->reused_bytes > report->content_bytes / 2;

	if (!facts->saving || mostly_hashed || facts->agent->level_is_auto)
		return false;
	return facts->agent->level > (compresses(report) ? 1 : AGENT_DEFAULT_LEVEL);
}

static void advise_on_codec(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	const struct report *report = facts->report;
	bool has_spare_frames =
		report->content_bytes > (uint64_t)usable_cores(facts) * facts->agent->frame_size;

	say(advisor, facts->saving ? "compression" : "decompression");
	if (advisor->facts->foreign) {
		offer(advisor, "saving it with cachepipe, whose archives decompress on every core");
		return;
	}
	if (lower_level_is_faster(facts))
		offer_option(advisor, "a lower --level", (unsigned)facts->agent->level);
	if (has_spare_frames)
		offer_parallelism(advisor);
}

static uint64_t connection_memory(const struct advice_facts *facts)
{
	if (!facts->saving && facts->agent->part_size == 0)
		return DOWNLOAD_MEMORY;
	return facts->io->largest_transfer + CONNECTION_MEMORY;
}

/* Only requests that had to queue can use another connection, and each one needs its memory. */
static void offer_connections(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	const struct report *report = facts->report;
	const struct summary_totals *io = facts->io;
	uint64_t requests = io->data_requests - least(io->retries, io->data_requests);
	uint64_t each = connection_memory(facts);

	/* A save fills one more part while the others are sent. */
	bool were_all_in_use =
		io->peak >= report->connections || io->peak + 1 >= report->transfer_memory / each;
	uint64_t wanted = least(least((uint64_t)io->peak * STEP, requests), MOST_CONNECTIONS);
	uint64_t needed = (wanted + 1) * each;
	uint64_t lacking = needed - least(needed, report->transfer_memory);

	/* A save keeps some of any more memory for spare frames. */
	uint64_t spare = facts->saving ? (uint64_t)report->workers * facts->agent->frame_size : 0;
	uint64_t memory =
		((report->memory + lacking + spare) * sharers(facts) / MEMORY_STEP + 1) * MEMORY_STEP;

	if (!were_all_in_use || wanted <= io->peak || (lacking && memory > facts->machine_memory / 2))
		return;
	offer_option(advisor, "more --connections", (unsigned)least(io->peak, report->connections));
	say(advisor, ", such as --connections %" PRIu64, wanted * sharers(facts));
	if (lacking)
		say(advisor, " --memory %" PRIu64 "M", memory / MIB);
	say(advisor, ", unless the link is full");
}

/*
 * A higher level takes about three times the work, for about a tenth fewer bytes. So most of the cores must
 * be idle, and the time in which the link waits for zstd, as it does for the first part, must be slight.
 */
static void offer_higher_level(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	const int64_t *spent = facts->report->ledger.spent;
	bool has_room = busy_cores(facts->report) < usable_cores(facts) / 3.0 &&
			spent[STAGE_CODEC] < spent[STAGE_NETWORK] / 20;

	if (facts->saving && facts->agent->level_is_auto)
		return;
	if (!facts->saving)
		offer(advisor, "saving at a higher --level");
	else if (has_room && facts->agent->level < HIGH_LEVEL)
		offer_option(advisor, "a higher --level", (unsigned)facts->agent->level);
}

/*
 * The spill counts as the network. One thread is at the pipeline's end of it, and the connections at the
 * other.
 */
static bool spill_is_slow(const struct advice_facts *facts)
{
	const struct spill *spill = &facts->report->spill;
	int64_t connections = (int64_t)most(facts->io->peak, 1);
	int64_t time = facts->saving ? spill->write_time + spill->read_time / connections
				     : spill->read_time + spill->write_time / connections;

	return time > facts->report->ledger.spent[STAGE_NETWORK] / 2;
}

/* They were many, or the waits before them left the link idle. */
static bool retries_cost_time(const struct advice_facts *facts)
{
	const struct summary_totals *io = facts->io;

	return io->retries > 0 && (io->retries >= io->requests / 10 ||
				   io->busy < facts->report->ledger.spent[STAGE_NETWORK] / 4 * 3);
}

static void advise_on_network(struct advisor *advisor)
{
	const struct advice_facts *facts = advisor->facts;
	bool takes_connections =
		facts->store == ADVICE_PARTS || (facts->store == ADVICE_HTTP && !facts->saving);
	bool bulky = facts->report->archive_bytes >= BULKY;

	if (spill_is_slow(facts)) {
		say(advisor, "the spill");
		offer(advisor, facts->agent->stage_in_file ? "--staging memory" : "more --memory");
		offer(advisor, "a faster --spill-dir");
		return;
	}
	say(advisor, facts->saving ? "the upload" : "the download");
	if (retries_cost_time(facts))
		offer(advisor, "finding out why requests were retried (--trace)");
	if (bulky && takes_connections)
		offer_connections(advisor);
	if (bulky && compresses(facts->report))
		offer_higher_level(advisor);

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
