#include "cachepipe/pipeline/split.h"

#include <math.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "sandbox.h"
#include "scripted_clock.h"

#define COUNT 500

/* An arm that lists the items it was given. */
struct tally {
	int calls;
	struct split_part part;
	struct buffer seen;
};

static uint32_t items[COUNT];
static struct tally tallies[SPLIT_ARMS];
static struct buffer merged;
static int merges;
static pthread_barrier_t barrier;

static struct cancel cancel;
static struct ledger ledger;
static struct split_timing timing;
static struct error error;

static bool list_items(const struct split_part *part, struct error *failure)
{
	struct tally *tally = part->context;

	tally->calls++;
	tally->part = *part;
	(void)failure;
	return !part->items || buffer_append(&tally->seen, part->items, part->range.count * sizeof(*items));
}

static bool concatenate(void *shared, void *first, void *second, struct error *failure)
{
	const struct tally *results[] = { first, second };

	(void)failure;
	merges++;
	for (size_t i = 0; i < SPLIT_ARMS; i++)
		ck_assert(!results[i] || buffer_append(shared, results[i]->seen.data, results[i]->seen.size));
	return true;
}

static struct split prepare(uint64_t count, double share, uint64_t granularity)
{
	struct split split = {
		.items = items,
		.item_size = sizeof(*items),
		.shared = &merged,
		.arms = { { .run = list_items, .context = &tallies[0] },
			  { .run = list_items, .context = &tallies[1] } },
		.merge = concatenate,
	};

	for (uint32_t i = 0; i < COUNT; i++)
		items[i] = i * 2654435761U;
	for (size_t i = 0; i < SPLIT_ARMS; i++)
		tallies[i] = (struct tally){ .seen = { tallies[i].seen.data, 0, tallies[i].seen.capacity } };
	merged.size = 0;
	merges = 0;
	ck_assert(split_plan(&split.plan, count, share, granularity, &error));
	cancel_init(&cancel, NULL);
	ledger_start(&ledger);
	return split;
}

static bool run(const struct split *split)
{
	return split_run(split, &cancel, &ledger, &timing, &error);
}

static uint64_t leading(uint64_t count, double share, uint64_t granularity)
{
	struct split_plan plan;

	ck_assert(split_plan(&plan, count, share, granularity, &error));
	ck_assert_uint_eq(plan.ranges[1].first, plan.ranges[0].count);
	ck_assert_uint_eq(plan.ranges[1].count, count - plan.ranges[0].count);
	return plan.ranges[0].count;
}

static void assert_refused(const struct split *split, const char *cause)
{
	ck_assert(!run(split));
	ck_assert_int_eq(error.kind, ERROR_USAGE);
	assert_contains(error.message, cause);
	ck_assert_int_eq(tallies[0].calls + tallies[1].calls + merges, 0);
}

START_TEST(the_result_equals_the_unsplit_one_at_every_share)
{
	static const double shares[] = { 0, 0.13, 0.5, 0.6, 0.87, 1 };

	for (size_t i = 0; i < COUNT_OF(shares); i++) {
		struct split split = prepare(COUNT, shares[i], 1);

		ck_assert(run(&split));
		ck_assert_uint_eq(merged.size, sizeof(items));
		ck_assert_mem_eq(merged.data, items, sizeof(items));
	}
}
END_TEST

START_TEST(an_empty_list_still_answers)
{
	struct split split = prepare(0, 0.5, 4);

	ck_assert(run(&split));
	ck_assert_int_eq(merges, 1);
	ck_assert_uint_eq(timing.arm_count, 0);
}
END_TEST

START_TEST(the_boundary_snaps_to_the_nearest_multiple_that_fits)
{
	ck_assert_uint_eq(leading(500, 0.5975, 4), 300);
	ck_assert_uint_eq(leading(500, 0.594, 4), 296);
	ck_assert_uint_eq(leading(500, 1, 8), 496);
	ck_assert_uint_eq(leading(500, 0.13, 1), 65);
	ck_assert_uint_eq(leading(5, 0.5, 1), 3);
	ck_assert_uint_eq(leading(500, 1, UINT64_MAX), 0);
	ck_assert_uint_eq(leading(UINT64_MAX, 1, 2), UINT64_MAX - 1);
}
END_TEST

START_TEST(the_report_gives_the_counts_that_were_used)
{
	struct split split = prepare(COUNT, 1, 8);

	ck_assert(run(&split));
	ck_assert_uint_eq(timing.arm_count, 2);
	ck_assert_uint_eq(timing.arms[0].range.count, 496);
	ck_assert_uint_eq(timing.arms[1].range.first, 496);
	ck_assert_uint_eq(timing.arms[1].range.count, 4);
}
END_TEST

START_TEST(an_arm_with_nothing_to_do_is_not_started)
{
	for (unsigned busy = 0; busy < SPLIT_ARMS; busy++) {
		struct split split = prepare(COUNT, 1 - busy, 1);

		ck_assert(run(&split));
		ck_assert_int_eq(tallies[busy].calls, 1);
		ck_assert_int_eq(tallies[!busy].calls, 0);
		ck_assert_uint_eq(timing.arm_count, 1);
		ck_assert_uint_eq(timing.arms[0].arm, busy);
	}
}
END_TEST

static bool meet_and_list(const struct split_part *part, struct error *failure)
{
	pthread_barrier_wait(&barrier);
	return list_items(part, failure);
}

START_TEST(both_arms_are_in_flight_together)
{
	struct split split = prepare(COUNT, 0.5, 1);

	pthread_barrier_init(&barrier, NULL, SPLIT_ARMS);
	split.arms[0].run = split.arms[1].run = meet_and_list;
	ck_assert(run(&split));
	ck_assert_uint_eq(merged.size, sizeof(items));
}
END_TEST

START_TEST(an_arm_gets_the_callers_own_list_and_all_that_is_shared)
{
	struct split split = prepare(COUNT, 0.6, 1);

	ck_assert(run(&split));
	ck_assert_ptr_eq(tallies[0].part.items, items);
	ck_assert_ptr_eq(tallies[1].part.items, items + 300);
	ck_assert_ptr_eq(tallies[0].part.shared, &merged);
	ck_assert_ptr_eq(tallies[1].part.shared, &merged);
}
END_TEST

START_TEST(a_bare_range_refuses_an_arm_that_needs_the_items)
{
	struct split split = prepare(COUNT, 0.6, 1);

	split.items = NULL;
	split.arms[1].needs_items = true;
	assert_refused(&split, "arm 2 needs the items");
	split.arms[1].needs_items = false;
	ck_assert(run(&split));
	ck_assert_ptr_null(tallies[1].part.items);
	ck_assert_uint_eq(tallies[1].part.range.first, 300);
}
END_TEST

START_TEST(every_refusal_comes_before_either_arm_starts)
{
	static const double shares[] = { -0.1, 1.01, NAN, INFINITY };
	const struct split good = prepare(COUNT, 0.5, 1);
	struct split split = good;

	for (size_t i = 0; i < COUNT_OF(shares); i++) {
		split.plan.share = shares[i];
		assert_refused(&split, "from 0 to 1");
	}
	split = good;
	split.plan.granularity = 0;
	assert_refused(&split, "granularity");
	split = good;
	split.plan.ranges[1].count--;
	assert_refused(&split, "the plan's ranges");
	split = good;
	split.merge = NULL;
	assert_refused(&split, "no rule for merging");
	split = good;
	split.arms[1].run = NULL;
	assert_refused(&split, "nothing to run");
}
END_TEST

static bool meet_and_fail(const struct split_part *part, struct error *failure)
{
	pthread_barrier_wait(&barrier);
	error_set(failure, ERROR_CORRUPT, "arm %u broke", part->arm);
	return false;
}

static bool meet_and_block(const struct split_part *part, struct error *failure)
{
	pthread_barrier_wait(&barrier);
	error_set(failure, ERROR_FAILED, "woken");
	return cancel_sleep(part->cancel, 3600 * SECOND);
}

START_TEST(a_failed_arm_cancels_the_other_and_nothing_is_merged)
{
	pthread_barrier_init(&barrier, NULL, SPLIT_ARMS);
	for (unsigned broken = 0; broken < SPLIT_ARMS; broken++) {
		struct split split = prepare(COUNT, 0.5, 1);

		split.arms[broken].run = meet_and_fail;
		split.arms[!broken].run = meet_and_block;
		ck_assert(!run(&split));
		ck_assert_int_eq(error.kind, ERROR_CORRUPT);
		ck_assert_str_eq(error.message, broken ? "arm 1 broke" : "arm 0 broke");
		ck_assert_int_eq(merges, 0);
		ck_assert(!cancel_raised(&cancel));
	}
}
END_TEST

static bool meet_and_interrupt(const struct split_part *part, struct error *failure)
{
	(void)part, (void)failure;
	pthread_barrier_wait(&barrier);
	cancel_raise(&cancel, &(struct error){ ERROR_CANCELLED, "interrupted" });
	return true;
}

START_TEST(the_callers_cancellation_reaches_the_arms)
{
	struct split split = prepare(COUNT, 0.5, 1);

	pthread_barrier_init(&barrier, NULL, SPLIT_ARMS);
	split.arms[0].run = meet_and_interrupt;
	split.arms[1].run = meet_and_block;
	ck_assert(!run(&split));
	ck_assert_int_eq(error.kind, ERROR_CANCELLED);
	ck_assert_int_eq(merges, 0);
}
END_TEST

/* Each thread has a scripted clock of its own, so the figures do not depend on the scheduler. */
static _Thread_local int64_t now = 1000;

static int64_t read_script(void)
{
	return now;
}

static bool work_on_script(const struct split_part *part, struct error *failure)
{
	(void)failure;
	now += (int64_t)part->range.count;
	ledger_tap(part->ledger, part->arm ? STAGE_NETWORK : STAGE_CODEC);
	return true;
}

static bool merge_on_script(void *shared, void *first, void *second, struct error *failure)
{
	(void)shared, (void)first, (void)second, (void)failure;
	now = 1000 + 400 + 7;
	return true;
}

START_TEST(the_timing_spans_the_call_and_the_ledger_follows_the_later_arm)
{
	clock_inject(read_script);
	for (unsigned later = 0; later < SPLIT_ARMS; later++) {
		now = 1000;

		struct split split = prepare(COUNT, later ? 0.2 : 0.8, 1);

		split.arms[0].run = split.arms[1].run = work_on_script;
		split.merge = merge_on_script;
		ck_assert(run(&split));
		ck_assert_int_eq(timing.elapsed, 407);
		ck_assert_int_eq(timing.marshal, 7);
		ck_assert_int_eq(timing.arms[later].elapsed, 400);
		ck_assert_int_eq(timing.arms[!later].elapsed, 100);
		ck_assert_int_eq(ledger.spent[later ? STAGE_NETWORK : STAGE_CODEC], 407);
		ck_assert_int_eq(ledger_elapsed(&ledger), 407);
	}
}
END_TEST

START_TEST(impossible_figures_are_refused)
{
	const struct split_timing good = { 100, 10, { { 0, { 0, 3 }, 90 }, { 1, { 3, 2 }, 80 } }, 2 };
	struct split_timing bad[] = { good, good, good, good, good, good, good };

	bad[0].marshal = -1;
	bad[1].marshal = 101;
	bad[2].arms[0].elapsed = 91;
	bad[3].arms[1].elapsed = -1;
	bad[4].arms[1].range.count = 0;
	bad[5].arms[1].range.first = 2;
	bad[6].arm_count = 3;
	ck_assert(split_check_timing(&good, &error));
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert_msg(!split_check_timing(&bad[i], &error), "took case %zu", i);
}
END_TEST

START_TEST(auto_balances_entries_against_bytes)
{
	const struct split_chunk even[] = { { 100, MIB }, { 100, MIB } };
	const struct split_chunk skewed[] = { { 900, 0 }, { 100, 800 * SPLIT_ENTRY_COST } };

	ck_assert_double_eq_tol(split_balance(even, 2, 0.5), 0.5, 1e-9);
	ck_assert_double_eq_tol(split_balance(even, 2, 0.75), 0.75, 1e-9);
	ck_assert_double_eq_tol(split_balance(skewed, 2, 0.5), 0.9, 1e-9);
	ck_assert_double_eq(split_balance(NULL, 0, 0.5), 0);
}
END_TEST

START_TEST(auto_keeps_a_large_file_with_its_pieces)
{
	const struct split_chunk first[] = { { 1, 8 * MIB }, { 0, 8 * MIB }, { 0, 8 * MIB }, { 99, 0 } };
	const struct split_chunk last[] = { { 99, 4 * MIB }, { 1, 8 * MIB }, { 0, 8 * MIB }, { 0, 8 * MIB } };

	ck_assert_uint_eq(leading(100, split_balance(first, 4, 0.5), 1), 1);
	ck_assert_uint_eq(leading(100, split_balance(last, 4, 0.5), 1), 99);
}
END_TEST

UNIT_MAIN("split", the_result_equals_the_unsplit_one_at_every_share, an_empty_list_still_answers,
	  the_boundary_snaps_to_the_nearest_multiple_that_fits, the_report_gives_the_counts_that_were_used,
	  an_arm_with_nothing_to_do_is_not_started, both_arms_are_in_flight_together,
	  an_arm_gets_the_callers_own_list_and_all_that_is_shared,
	  a_bare_range_refuses_an_arm_that_needs_the_items, every_refusal_comes_before_either_arm_starts,
	  a_failed_arm_cancels_the_other_and_nothing_is_merged, the_callers_cancellation_reaches_the_arms,
	  the_timing_spans_the_call_and_the_ledger_follows_the_later_arm, impossible_figures_are_refused,
	  auto_balances_entries_against_bytes, auto_keeps_a_large_file_with_its_pieces)
