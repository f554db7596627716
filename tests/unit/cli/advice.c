#include "cli/output/advice.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "unit.h"

static struct report report;
static struct summary_totals io;
static struct advice_facts facts;

/* A save of many small files to S3, on every core and connection, that waited for `stage`. */
static void blame(enum stage stage)
{
	report = (struct report){ .entries = 80000,
				  .median_file_size = 1536,
				  .content_bytes = 400 * MIB,
				  .archive_bytes = 100 * MIB,
				  .workers = 4,
				  .connections = 8,
				  .ledger.spent = { SECOND, SECOND, SECOND } };
	report.ledger.spent[stage] = 5 * SECOND;
	io = (struct summary_totals){ .data_requests = 13, .peak = 8 };
	facts = (struct advice_facts){
		.report = &report, .io = &io, .saving = true, .store = ADVICE_S3, .level = 3, .cores = 4
	};
}

static bool says(const char *words)
{
	struct advice_line line = advice_line(&facts);

	return strstr(line.text, words) != NULL;
}

START_TEST(no_advice_without_a_dominant_stage_or_a_noticeable_time)
{
	blame(STAGE_FILES);
	report.ledger.spent[STAGE_FILES] = 2 * SECOND;
	ck_assert(says("80000 entries, median file size 1.50 KiB") && !says("try"));
	report.ledger = (struct ledger){ .spent = { 5 * MILLISECOND } };
	ck_assert(!says("try"));
}
END_TEST

START_TEST(fewer_files_are_advised_only_when_they_are_small)
{
	blame(STAGE_FILES);
	ck_assert(says("reading files") && says("fewer files") && says("faster disk") && !says("--level"));
	report.entries = 200;
	ck_assert(!says("fewer files") && says("faster disk"));
}
END_TEST

START_TEST(more_workers_are_advised_only_with_idle_cores)
{
	blame(STAGE_CODEC);
	ck_assert(!says("--workers") && says("more cores"));
	report.workers = 1;
	ck_assert(says("more --workers (now 1)") && !says("more cores"));
}
END_TEST

START_TEST(lower_level_is_advised_only_to_a_save_that_can_go_lower)
{
	blame(STAGE_CODEC);
	ck_assert(says("a lower --level (now 3)"));
	facts.level = 1;
	ck_assert(!says("--level"));
	blame(STAGE_CODEC);
	facts.saving = false;
	ck_assert(says("decompression") && !says("--level"));
}
END_TEST

START_TEST(cores_are_not_advised_for_an_archive_that_one_thread_decodes)
{
	blame(STAGE_CODEC);
	facts.saving = false;
	report.foreign = true;
	report.workers = 1;
	ck_assert(says("saving it with cachepipe") && !says("--workers") && !says("more cores"));
}
END_TEST

START_TEST(more_connections_are_advised_only_where_requests_queued)
{
	blame(STAGE_NETWORK);
	ck_assert(says("more --connections (now 8)"));
	io.data_requests = 8;
	ck_assert(!says("--connections"));
	blame(STAGE_NETWORK);
	io.peak = 3;
	ck_assert(!says("--connections"));
	blame(STAGE_NETWORK);
	facts.store = ADVICE_HTTP;
	ck_assert(!says("--connections"));
	facts.saving = false;
	ck_assert(says("--connections"));
}
END_TEST

START_TEST(higher_level_is_advised_only_for_what_compresses)
{
	blame(STAGE_NETWORK);
	ck_assert(says("a higher --level (now 3)"));
	facts.level = 19;
	ck_assert(!says("--level"));
	facts.saving = false;
	ck_assert(says("saving at a higher --level"));
	report.archive_bytes = report.content_bytes;
	ck_assert(!says("--level"));
}
END_TEST

START_TEST(local_stores_get_no_advice_about_links)
{
	blame(STAGE_NETWORK);
	facts.saving = false;
	facts.store = ADVICE_DIRECTORY;
	ck_assert(says("faster disk for the store") && !says("--connections") && !says("link"));
	facts.store = ADVICE_PIPE;
	ck_assert(says("other end of the pipe") && !says("--connections") && !says("disk"));
}
END_TEST

START_TEST(small_transfer_is_blamed_on_latency_or_retries)
{
	blame(STAGE_NETWORK);
	report.archive_bytes = 900;
	io = (struct summary_totals){ .data_requests = 3, .retries = 2, .peak = 1 };
	ck_assert(says("retried") && says("answers sooner") && !says("--level") && !says("faster link"));
}
END_TEST

UNIT_MAIN("advice", no_advice_without_a_dominant_stage_or_a_noticeable_time,
	  fewer_files_are_advised_only_when_they_are_small, more_workers_are_advised_only_with_idle_cores,
	  lower_level_is_advised_only_to_a_save_that_can_go_lower,
	  cores_are_not_advised_for_an_archive_that_one_thread_decodes,
	  more_connections_are_advised_only_where_requests_queued,
	  higher_level_is_advised_only_for_what_compresses, local_stores_get_no_advice_about_links,
	  small_transfer_is_blamed_on_latency_or_retries)
