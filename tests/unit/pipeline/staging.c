#include "cachepipe/pipeline/staging.h"

#include <string.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "scripted_clock.h"
#include "unit.h"

static struct spill spill = { .limit = UINT64_MAX };
static struct cancel cancel;
static struct ledger ledger;
static struct error error;
static bool memory_is_short;
static _Atomic int64_t ticks;

/* Stands in for the library's own, so that a test decides. */
bool machine_memory_is_short(uint64_t more);
bool machine_memory_is_short(uint64_t more)
{
	(void)more;
	return memory_is_short;
}

static int64_t tick(void)
{
	return ++ticks;
}

static struct staging *open_staging(size_t initial, size_t share)
{
	if (!spill.directory)
		spill.directory = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
	cancel_init(&cancel, NULL);
	ledger_start(&ledger);

	struct staging *staging = staging_open(initial, share, &spill, &cancel, &error);

	ck_assert_ptr_nonnull(staging);
	return staging;
}

static uint8_t byte_at(uint64_t offset)
{
	return (uint8_t)(offset * 31 + offset / 251);
}

static bool append(struct staging *staging, size_t size, struct ledger *own, struct error *failure)
{
	uint64_t offset = staging_size(staging);
	uint8_t *data = malloc(size);

	for (size_t i = 0; i < size; i++)
		data[i] = byte_at(offset + i);

	bool ok = staging_append(staging, data, size, own, failure);

	free(data);
	return ok;
}

static void add(struct staging *staging, size_t size)
{
	ck_assert_msg(append(staging, size, &ledger, &error), "%s", error.message);
}

/* Reads and checks what lies between two offsets. */
static void expect(struct staging *staging, uint64_t offset, uint64_t end, bool release)
{
	uint8_t data[7001];

	for (size_t got; offset < end; offset += got) {
		size_t size = end - offset < sizeof(data) ? (size_t)(end - offset) : sizeof(data);

		ck_assert(staging_read(staging, offset, data, size, &got, &ledger, &error) && got > 0);
		for (size_t i = 0; i < got; i++)
			if (data[i] != byte_at(offset + i))
				ck_abort_msg("wrong byte at %zu", (size_t)offset + i);
		if (release)
			staging_release(staging, offset + got, &ledger);
	}
}

static void expect_no_spill(void)
{
	ck_assert(spill.bytes == 0 && spill.write_time == 0 && spill.read_time == 0 &&
		  spill.process_time == 0);
}

START_TEST(initial_size_of_zero_is_refused)
{
	cancel_init(&cancel, NULL);
	ck_assert_ptr_null(staging_open(0, 100, &spill, &cancel, &error));
	ck_assert_int_eq(error.kind, ERROR_USAGE);
	ck_assert_ptr_null(staging_open(100, 0, &spill, &cancel, &error));
}

START_TEST(growth_from_zero_or_past_size_max_ends)
{
	ck_assert_uint_eq(staging_grown(0, 5, 100), 8);
	ck_assert_uint_eq(staging_grown(3, SIZE_MAX, SIZE_MAX), SIZE_MAX);
	ck_assert_uint_eq(staging_grown(SIZE_MAX / 2 + 1, SIZE_MAX - 1, SIZE_MAX), SIZE_MAX);
	ck_assert_uint_eq(staging_grown(64, 1000, 100), 100);
	ck_assert_uint_eq(staging_grown(500, 1, 100), 100);
}

START_TEST(memory_starts_small_and_doubles_up_to_its_share)
{
	struct staging *staging = open_staging(100, 700);
	const size_t expected[] = { 100, 200, 400, 400, 700, 700, 700 };

	ck_assert_uint_eq(staging_memory(staging), 0);
	for (size_t i = 0; i < COUNT_OF(expected); i++) {
		add(staging, 100);
		ck_assert_uint_eq(staging_memory(staging), expected[i]);
	}
	expect(staging, 0, 700, false);
	staging_close(staging);
	expect_no_spill();
}

START_TEST(holding_more_than_the_share_spills_the_same_bytes)
{
	struct staging *staging = open_staging(100, 1000);

	ck_assert(staging_hold_all(staging));
	add(staging, 1000);
	expect_no_spill();
	add(staging, 50000);
	ck_assert_uint_eq(spill.bytes, 51000);
	ck_assert_uint_eq(staging_memory(staging), 0);
	expect(staging, 0, 51000, true);
	expect(staging, 990, 1010, false);
	staging_close(staging);
	ck_assert_uint_eq(spill.held, 0);
}

START_TEST(file_mode_takes_no_memory)
{
	spill.always = true;

	struct staging *staging = open_staging(100, 1000);

	add(staging, 10);
	expect(staging, 0, 10, false);
	ck_assert_uint_eq(staging_memory(staging), 0);
	ck_assert_uint_eq(spill.bytes, 10);
	staging_close(staging);
}

START_TEST(memory_pressure_spills_below_the_share)
{
	struct staging *staging = open_staging(MIB, 64 * MIB);

	add(staging, MIB);
	memory_is_short = true;
	add(staging, 1);
	ck_assert_uint_eq(spill.bytes, MIB + 1);
	ck_assert_uint_eq(staging_memory(staging), 0);
	expect(staging, 0, MIB + 1, false);
	staging_close(staging);
}

/* The sanitizers would otherwise end the process at an allocation that cannot succeed. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1";
}

const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
	return "allocator_may_return_null=1";
}

START_TEST(failed_allocation_spills)
{
	struct staging *staging = open_staging(SIZE_MAX / 4, SIZE_MAX / 4);

	add(staging, 100);
	ck_assert_uint_eq(spill.bytes, 100);
	expect(staging, 0, 100, false);
	staging_close(staging);
}

START_TEST(spill_file_never_has_a_name)
{
	char directory[] = "/tmp/cachepipe-staging-XXXXXX";

	spill.directory = mkdtemp(directory);
	spill.always = true;

	struct staging *staging = open_staging(100, 1000);

	add(staging, 500);
	ck_assert_int_eq(rmdir(directory), 0);
	expect(staging, 0, 500, false);
	staging_close(staging);
}

START_TEST(unusable_spill_directory_matters_only_to_a_spill)
{
	spill.directory = "/nonexistent/spill";

	struct staging *staging = open_staging(100, 1000);

	staging_hold_all(staging);
	add(staging, 1000);
	ck_assert(!append(staging, 1, &ledger, &error));
	ck_assert_str_eq(error.message, "cannot spill to /nonexistent/spill: No such file or directory (use "
					"--spill-dir, or raise --memory)");
	staging_close(staging);
}

START_TEST(spill_limit_is_shared_and_given_back)
{
	spill.always = true;
	spill.limit = 1000;

	struct staging *first = open_staging(100, 1000);
	struct staging *second = staging_open(100, 1000, &spill, &cancel, &error);

	add(first, 600);
	add(second, 400);
	ck_assert(!append(second, 1, &ledger, &error));
	ck_assert_ptr_nonnull(strstr(error.message, "--spill-limit"));
	staging_close(second);
	add(first, 400);
	staging_close(first);
	ck_assert_uint_eq(spill.held, 0);
}

START_TEST(spill_times_are_apart_and_do_not_overlap)
{
	uint8_t data[10];
	size_t got;

	spill.always = true;
	clock_inject(tick);

	struct staging *staging = open_staging(100, 1000);

	add(staging, 10);
	ticks += 1000;
	ck_assert(staging_read(staging, 0, data, sizeof(data), &got, &ledger, &error));
	ticks += 50;
	staging_processed(staging);
	ticks += 1000;
	staging_close(staging);
	ck_assert_int_eq(spill.write_time, 1);
	ck_assert_int_eq(spill.read_time, 1);
	ck_assert_int_eq(spill.process_time, 51);
}

START_TEST(sealed_buffer_ends_and_takes_no_more)
{
	struct staging *staging = open_staging(100, 1000);
	uint8_t data[100];
	size_t got;

	add(staging, 30);
	staging_seal(staging, &ledger);
	ck_assert(staging_read(staging, 10, data, sizeof(data), &got, &ledger, &error) && got == 20);
	ck_assert(staging_read(staging, 30, data, sizeof(data), &got, &ledger, &error) && got == 0);
	ck_assert(!append(staging, 1, &ledger, &error));
	staging_reset(staging);
	add(staging, 5);
	expect(staging, 0, 5, false);
	staging_close(staging);
}

START_TEST(released_bytes_cannot_be_replayed)
{
	struct staging *staging = open_staging(100, 1000);
	uint8_t byte;
	size_t got;

	add(staging, 30);
	staging_release(staging, 10, &ledger);
	ck_assert(!staging_read(staging, 9, &byte, 1, &got, &ledger, &error));
	ck_assert(!staging_hold_all(staging));
	expect(staging, 10, 30, false);
	staging_close(staging);
}

struct writer {
	struct thread thread;
	struct staging *staging;
	size_t size;
	struct ledger ledger;
	struct error error;
	bool ok;
};

static void write_all(void *context)
{
	struct writer *writer = context;

	writer->ok = append(writer->staging, writer->size, &writer->ledger, &writer->error);
}

/* Returns once the writer has filled the buffer, and so is waiting. */
static void start_writer(struct writer *writer, struct staging *staging, size_t size, size_t share)
{
	*writer = (struct writer){ .staging = staging, .size = size, .ledger = ledger };
	ck_assert(thread_start(&writer->thread, "writer", 1, write_all, writer, &error));
	while (staging_size(staging) < share)
		sched_yield();
}

static void stream_through_a_small_share(void)
{
	struct staging *staging = open_staging(100, 5000);
	struct writer writer;

	start_writer(&writer, staging, MIB, 5000);
	expect(staging, 0, MIB, true);
	thread_join(&writer.thread);
	ck_assert(writer.ok);
	ck_assert_uint_le(staging_memory(staging) + spill.held, 5000);
	staging_close(staging);
}

START_TEST(back_pressure_leaves_the_disk_untouched)
{
	stream_through_a_small_share();
	expect_no_spill();
}

START_TEST(back_pressure_bounds_a_file_too)
{
	spill.always = true;
	stream_through_a_small_share();
	ck_assert_uint_eq(spill.bytes, MIB);
}

START_TEST(holding_all_frees_a_waiting_writer)
{
	struct staging *staging = open_staging(100, 1000);
	struct writer writer;

	start_writer(&writer, staging, 3000, 1000);
	ck_assert(staging_hold_all(staging));
	thread_join(&writer.thread);
	expect(staging, 0, 3000, false);
	staging_close(staging);
}

START_TEST(cancellation_ends_a_wait_with_its_error)
{
	struct staging *staging = open_staging(100, 1000);
	struct writer writer;

	start_writer(&writer, staging, 3000, 1000);
	error_set(&error, ERROR_CANCELLED, "interrupted");
	cancel_raise(&cancel, &error);
	thread_join(&writer.thread);
	ck_assert(!writer.ok);
	ck_assert_str_eq(writer.error.message, "interrupted");
	staging_close(staging);
}

START_TEST(only_one_who_waited_adopts_the_other_ledger)
{
	clock_inject(tick);

	struct staging *staging = open_staging(100, 1000);
	struct writer writer;

	/* The writer is ahead, so the reader's time stays its own. */
	start_writer(&writer, staging, 100000, 1000);
	ticks += 500;
	ledger_tap(&ledger, STAGE_FILES);

	int64_t files = ledger.spent[STAGE_FILES];

	expect(staging, 0, 1000, false);
	ck_assert_int_eq(ledger.spent[STAGE_FILES], files);

	/* Whoever waits from here on, both end with the history in which the files were slow. */
	expect(staging, 0, 100000, true);
	thread_join(&writer.thread);
	ck_assert_int_eq(writer.ledger.spent[STAGE_FILES], files);
	staging_close(staging);
}

UNIT_MAIN("staging", initial_size_of_zero_is_refused, growth_from_zero_or_past_size_max_ends,
	  memory_starts_small_and_doubles_up_to_its_share, holding_more_than_the_share_spills_the_same_bytes,
	  file_mode_takes_no_memory, memory_pressure_spills_below_the_share, failed_allocation_spills,
	  spill_file_never_has_a_name, unusable_spill_directory_matters_only_to_a_spill,
	  spill_limit_is_shared_and_given_back, spill_times_are_apart_and_do_not_overlap,
	  sealed_buffer_ends_and_takes_no_more, released_bytes_cannot_be_replayed,
	  back_pressure_leaves_the_disk_untouched, back_pressure_bounds_a_file_too,
	  holding_all_frees_a_waiting_writer, cancellation_ends_a_wait_with_its_error,
	  only_one_who_waited_adopts_the_other_ledger)
