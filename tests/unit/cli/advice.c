#include "cli/output/advice.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "unit.h"

static struct agent agent;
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
				  .memory = 160 * MIB,
				  .transfer_memory = 80 * MIB,
				  .ledger.spent = { SECOND, SECOND, SECOND } };
	report.ledger.spent[stage] = 5 * SECOND;
	report.usage.cpu_time = stage == STAGE_NETWORK ? 4 * SECOND : 27 * SECOND;
	agent = (struct agent){ .level = 3, .frame_size = 8 * MIB };
	io = (struct summary_totals){ .requests = 15,
				      .data_requests = 13,
				      .largest_transfer = 8 * MIB,
				      .peak = 8,
				      .busy = 5 * SECOND };
	facts = (struct advice_facts){ .agent = &agent,
				       .report = &report,
				       .io = &io,
				       .saving = true,
				       .store = ADVICE_PARTS,
				       .cores = 4,
				       .machine_memory = 16 * GIB };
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
	report.ledger.spent[STAGE_FILES] = 600 * MILLISECOND;
	ck_assert(!says("waiting"));
}
END_TEST

START_TEST(files_that_keep_the_cores_busy_call_for_cores_and_never_for_leaving_some_out)
{
	blame(STAGE_FILES);
	ck_assert(says("reading files: try more cores") && !says("--exclude") && !says("disk") &&
		  !says("--level"));

	/* Other programs have the cores. */
	report.usage = (struct machine_usage){ .cpu_time = 5 * SECOND, .sleeps = 9000, .preemptions = 8000 };
	ck_assert(says("reading files") && !says("try"));
}
END_TEST

START_TEST(file_calls_that_wait_call_for_workers_if_the_files_are_small)
{
	blame(STAGE_FILES);
	report.usage = (struct machine_usage){ .cpu_time = 2 * SECOND, .sleeps = 90000, .preemptions = 50 };
	ck_assert(says("more --workers (now 4), such as 16,") && says("faster disk") && !says("cores"));
	agent.memory = 160 * MIB;
	ck_assert(says("such as 16 with more --memory"));
	report.entries = 200;
	ck_assert(!says("--workers") && says("faster disk"));
}
END_TEST

START_TEST(connections_are_advised_with_the_memory_that_they_need)
{
	blame(STAGE_NETWORK);
	report.connections = 16;
	io.data_requests = 100;
	ck_assert(says("more --connections (now 8), such as --connections 32 --memory 416M,"));
	facts.machine_memory = 512 * MIB;
	ck_assert(!says("--connections"));
	report.transfer_memory = GIB;
	report.connections = 8;
	ck_assert(says("--connections 32,") && !says("--memory"));
}
END_TEST

START_TEST(slow_spill_is_not_blamed_on_the_link)
{
	blame(STAGE_NETWORK);
	report.spill.read_time = 4 * SECOND;
	ck_assert(!says("spill"));
	report.spill.write_time = 4 * SECOND;
	ck_assert(says("the spill: try more --memory, or a faster --spill-dir") && !says("link"));
	agent.stage_in_file = true;
	ck_assert(says("--staging memory"));
}
END_TEST

START_TEST(level_is_left_alone_where_it_would_change_nothing)
{
	blame(STAGE_CODEC);
	report.archive_bytes = report.content_bytes;
	ck_assert(!says("--level"));
	blame(STAGE_CODEC);
	report.reused_bytes = 390 * MIB;
	report.archive_bytes = MIB;
	ck_assert(!says("--level"));
	blame(STAGE_NETWORK);
	ck_assert(!says("--level"));
	report.ledger.spent[STAGE_CODEC] = 100 * MILLISECOND;
	report.usage.cpu_time = 14 * SECOND;
	ck_assert(!says("--level"));
}
END_TEST

START_TEST(one_retry_among_many_requests_is_not_mentioned)
{
	blame(STAGE_NETWORK);
	io.requests = 100;
	io.retries = 1;
	ck_assert(!says("retried"));
	io.busy = SECOND;
	ck_assert(says("retried"));
}
END_TEST

START_TEST(more_workers_are_advised_only_with_idle_cores)
{
	blame(STAGE_CODEC);
	ck_assert(!says("--workers") && says("more cores"));
	agent.workers = report.workers = 1;
	ck_assert(says("more --workers (now 1)") && !says("more cores"));
	agent.workers = 0;
	ck_assert(says("more --memory (now 160.00 MiB") && !says("--workers"));
	report.content_bytes = agent.frame_size;
	ck_assert(!says("--memory") && !says("more cores"));
}
END_TEST

START_TEST(lower_level_is_advised_only_to_a_save_that_can_go_lower)
{
	blame(STAGE_CODEC);
	ck_assert(says("a lower --level (now 3)"));
	agent.level = 1;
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
	facts.foreign = true;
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
	report.ledger.spent[STAGE_CODEC] = 100 * MILLISECOND;
	ck_assert(says("a higher --level (now 3)"));
	agent.level = 19;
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
	  files_that_keep_the_cores_busy_call_for_cores_and_never_for_leaving_some_out,
	  file_calls_that_wait_call_for_workers_if_the_files_are_small,
	  connections_are_advised_with_the_memory_that_they_need, slow_spill_is_not_blamed_on_the_link,
	  level_is_left_alone_where_it_would_change_nothing, one_retry_among_many_requests_is_not_mentioned,
	  more_workers_are_advised_only_with_idle_cores,
	  lower_level_is_advised_only_to_a_save_that_can_go_lower,
	  cores_are_not_advised_for_an_archive_that_one_thread_decodes,
	  more_connections_are_advised_only_where_requests_queued,
	  higher_level_is_advised_only_for_what_compresses, local_stores_get_no_advice_about_links,
	  small_transfer_is_blamed_on_latency_or_retries)
