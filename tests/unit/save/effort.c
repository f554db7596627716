/* The rules of --level auto, with an upload and a ledger whose readings the test sets. */
#include "save/effort.h"

#include "cachepipe/base/clock.h"
#include "store/transfer/gauge.h"
#include "unit.h"

static struct agent agent;
static struct cache cache;
static const struct job job = { .agent = &agent, .cache = &cache };
static struct budget budget;
static struct ledger ledger;
static struct effort effort;
static int64_t backlog;
static size_t taken_by_upload;

int64_t __wrap_upload_backlog(struct upload *upload);
int64_t __wrap_upload_backlog(struct upload *upload)
{
	(void)upload;
	return backlog;
}

size_t __wrap_upload_memory(const struct upload *upload);
size_t __wrap_upload_memory(const struct upload *upload)
{
	(void)upload;
	return taken_by_upload;
}

static void begin(void)
{
	cache = (struct cache){ 0 };
	agent = (struct agent){ .level = 3, .level_is_auto = true, .frame_size = 8 * MIB };
	budget = (struct budget){ .memory = 128 * MIB, .workers = 2, .spare_frames = 2 };
	ledger = (struct ledger){ 0 };
	backlog = 0;
	taken_by_upload = 0;
	effort_init(&effort, &job, &budget, &ledger);
}

/* Frames of this ratio go by, each after a wait for `stage`. */
static void pass(int frames, enum stage stage, unsigned ratio)
{
	for (int i = 0; i < frames; i++) {
		ledger.spent[stage] += 200 * MILLISECOND;
		effort_review(&effort, &(struct frame){ .tar_size = 8 * MIB, .packed_size = 8 * MIB / ratio },
			      NULL, &ledger);
	}
}

static bool is(int level, size_t frame_size)
{
	return effort.level == level && effort.frame_size == frame_size;
}

START_TEST(effort_follows_the_wait)
{
	begin();
	pass(10, STAGE_NETWORK, 8);
	ck_assert(is(9, 32 * MIB));
	pass(10, STAGE_CODEC, 8);
	ck_assert(is(1, 8 * MIB));
	pass(10, STAGE_FILES, 8);
	ck_assert(is(3, 8 * MIB));
}

START_TEST(backlog_raises_it_before_anyone_waits)
{
	begin();
	backlog = 600 * MILLISECOND;
	pass(5, STAGE_CODEC, 8);
	ck_assert(is(6, 32 * MIB));
}

START_TEST(fixed_level_stays)
{
	begin();
	agent.level_is_auto = false;
	backlog = 10 * SECOND;
	pass(10, STAGE_NETWORK, 8);
	ck_assert(is(3, 8 * MIB) && effort_frame_limit(&effort) == 8 * MIB);
}

START_TEST(nothing_is_spent_on_what_does_not_compress)
{
	begin();
	pass(10, STAGE_NETWORK, 1);
	ck_assert(is(3, 8 * MIB));
	pass(10, STAGE_NETWORK, 2);
	ck_assert(is(9, 8 * MIB));
}

START_TEST(memory_that_the_upload_takes_is_given_up)
{
	begin();
	taken_by_upload = 40 * MIB;
	pass(10, STAGE_NETWORK, 8);
	ck_assert(is(7, 32 * MIB));
	taken_by_upload = 80 * MIB;
	pass(10, STAGE_NETWORK, 8);
	ck_assert(is(7, 8 * MIB));
	budget.memory = 48 * MIB;
	ck_assert(effort_frame_limit(&effort) == 8 * MIB);
}

START_TEST(packs_keep_their_frames_and_at_least_the_default)
{
	begin();
	cache.incremental = true;
	pass(10, STAGE_CODEC, 8);
	ck_assert(is(3, 8 * MIB) && effort.is_light);
	pass(10, STAGE_NETWORK, 8);
	ck_assert(is(9, 8 * MIB) && !effort.is_light);
}

/* The packed size, in hundredths, of random bytes below `values` that repeat after `period`. */
static size_t pack_random(unsigned values, size_t period, enum frame_tuning expected)
{
	CLEANUP(effort_free_compressor) struct compressor compressor = { 0 };
	CLEANUP(buffer_free) struct buffer data = { .data = memory_new(2 * MIB, 1), .size = 2 * MIB };
	CLEANUP(frame_free) struct frame frame = { 0 };
	struct error error;

	for (size_t i = 0; i < data.size; i++)
		data.data[i] = i < period ? (uint8_t)(random() % values) : data.data[i - period];
	ck_assert(effort_pack(&effort, &compressor, &data, &frame, NULL, &error));
	ck_assert_int_eq(compressor.tuning, expected);
	return frame.packed_size * (size_t)100 / data.size;
}

START_TEST(random_data_is_packed_quickly_and_still_loses_its_repeats)
{
	begin();
	ck_assert_uint_eq(pack_random(256, 2 * MIB, FRAME_REPEATS_ONLY), 100);
	ck_assert_uint_le(pack_random(256, MIB + 77, FRAME_REPEATS_ONLY), 53);
	ck_assert_uint_le(pack_random(128, 2 * MIB, FRAME_USUAL), 88);
}

START_TEST(link_is_measured_only_while_it_has_something_to_send)
{
	struct gauge gauge = { .ready = 8000000 };

	ck_assert_int_eq(gauge_backlog(&gauge, SECOND), 0);

	/* Connecting took a second, and the socket's buffer then took a megabyte at once. */
	gauge.sent = 1000000;
	ck_assert_int_eq(gauge_backlog(&gauge, 2 * SECOND), 0);
	gauge.sent = 2000000;
	ck_assert_int_eq(gauge_backlog(&gauge, 2100 * MILLISECOND), 600 * MILLISECOND);
	gauge.sent = 8000000;
	gauge.ready = 16000000;
	ck_assert_int_eq(gauge_backlog(&gauge, 60 * SECOND), 800 * MILLISECOND);
}

/* A part goes alone at 10 MB/s, and then beside another at this rate. */
static int64_t backlog_with_second_part(uint64_t rate)
{
	struct gauge gauge = { .sent = 1000000, .ready = 16000000, .sending = 1 };
	struct gauge_lap first = { 0 }, second = { 0 };

	gauge_backlog(&gauge, SECOND);
	gauge_time_part(&gauge, &first, 2000000, SECOND);
	gauge_time_part(&gauge, &first, 4000000, 1200 * MILLISECOND);
	gauge.sending = 2;
	gauge_time_part(&gauge, &second, 2000000, SECOND);
	gauge_time_part(&gauge, &second, 2000000 + rate / 5, 1200 * MILLISECOND);
	gauge.sent = 6000000;
	return gauge_backlog(&gauge, 1500 * MILLISECOND);
}

START_TEST(link_is_behind_only_if_more_connections_do_not_help)
{
	ck_assert_int_eq(backlog_with_second_part(5000000), SECOND);
	ck_assert_int_eq(backlog_with_second_part(9500000), 0);
}

UNIT_MAIN("effort", effort_follows_the_wait, backlog_raises_it_before_anyone_waits, fixed_level_stays,
	  nothing_is_spent_on_what_does_not_compress, memory_that_the_upload_takes_is_given_up,
	  packs_keep_their_frames_and_at_least_the_default,
	  random_data_is_packed_quickly_and_still_loses_its_repeats,
	  link_is_measured_only_while_it_has_something_to_send,
	  link_is_behind_only_if_more_connections_do_not_help)
