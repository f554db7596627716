#include "job/use_record.h"

#include "unit.h"

#define HOUR INT64_C(3600000)
#define NOW (500000 * HOUR)

static const struct use_rules by_time = { NOW, .keep_time = 168 * HOUR, .counts_before = NOW - HOUR };
static const struct use_rules by_saves = { NOW, .keep_saves = 5, .counts_before = NOW - HOUR };

static struct use_row stored(int64_t hours_ago, uint32_t idle_saves)
{
	const struct last_use use = { NOW - hours_ago * HOUR, idle_saves };

	return (struct use_row){ 7, use, use };
}

static bool is_trimmed(struct use_row row, struct use_rules rules)
{
	return use_row_is_trimmed(&row, &rules);
}

static bool is_due_once_used(struct use_row row, struct use_rules rules)
{
	row.known = (struct last_use){ NOW, 0 };
	return use_row_is_due(&row, &rules);
}

START_TEST(a_unit_expires_by_time_or_by_saves)
{
	struct use_rules later_step = by_saves, sparing = by_saves;

	later_step.counts_before = 0;
	sparing.spares_stored = true;
	ck_assert(!is_trimmed(stored(168, 99), by_time));
	ck_assert(is_trimmed(stored(169, 0), by_time));
	ck_assert(!is_trimmed(stored(999, 3), by_saves));
	ck_assert(is_trimmed(stored(2, 4), by_saves));
	ck_assert(!is_trimmed(stored(2, 4), later_step));
	ck_assert(!is_trimmed(stored(2, 4), sparing));
}
END_TEST

START_TEST(use_alone_is_saved_once_a_day_or_before_the_unit_is_lost)
{
	const struct use_row unused = stored(100, 4);

	ck_assert(!is_due_once_used(stored(23, 9), by_time));
	ck_assert(is_due_once_used(stored(24, 0), by_time));
	ck_assert(!is_due_once_used(stored(1, 2), by_saves));
	ck_assert(is_due_once_used(stored(1, 3), by_saves));
	ck_assert(!use_row_is_due(&unused, &by_saves));
}
END_TEST

START_TEST(the_later_use_wins_and_a_unit_that_is_gone_is_forgotten)
{
	struct use_record own = { 0 }, theirs = { 0 }, seen = { 0 };

	*array_add(&own) = (struct use_row){ 1, { 50, 0 }, { 50, 0 } };
	*array_add(&own) = (struct use_row){ 2, { 90, 0 }, { 50, 1 } };
	*array_add(&own) = (struct use_row){ 3, { 50, 0 }, { 50, 0 } };
	*array_add(&theirs) = (struct use_row){ 1, .known = { 50, 3 } };
	*array_add(&theirs) = (struct use_row){ 2, .known = { 60, 2 } };
	use_record_merge_stored(&own, &theirs);
	ck_assert_uint_eq(use_record_find(&own, 1)->known.idle_saves, 3);
	ck_assert_int_eq(use_record_find(&own, 2)->known.time, 90);
	ck_assert_int_eq(use_record_find(&own, 2)->stored.time, 60);
	ck_assert_int_eq(use_record_find(&own, 3)->stored.time, 0);

	array_add(&seen)->id = 9;
	array_add(&seen)->id = 1;
	*array_add(&seen) = (struct use_row){ 1, .known.time = 95 };
	use_record_observe(&own, &seen, 100);
	ck_assert_uint_eq(own.count, 2);
	ck_assert(own.items[0].known.time == 95 && own.items[0].known.idle_saves == 0);
	ck_assert_int_eq(own.items[1].known.time, 100);
	free(own.items);
	free(theirs.items);
}
END_TEST

START_TEST(a_record_is_read_whole_or_not_at_all)
{
	CLEANUP(buffer_free) struct buffer bytes = { 0 };
	struct use_record record = { 0 };

	*array_add(&record) = (struct use_row){ 0, .known = { NOW - 5, 1 } };
	*array_add(&record) = (struct use_row){ UINT32_MAX, .known = { NOW, 0 } };
	use_record_encode(&record, USE_KNOWN, NOW, &(struct wire_out){ .buffer = &bytes });
	for (size_t size = 0; size <= bytes.size; size++) {
		record.count = 0;
		use_record_decode(&(struct wire_in){ .at = bytes.data, .left = size }, NOW - 1, &record);
		ck_assert_uint_eq(record.count, size == bytes.size ? 2 : 0);
	}
	ck_assert(record.items[0].known.time == NOW - 5 && record.items[0].known.idle_saves == 1);
	ck_assert(record.items[1].id == UINT32_MAX && record.items[1].known.time == NOW - 1);
	free(record.items);
}
END_TEST

UNIT_MAIN("use record", a_unit_expires_by_time_or_by_saves,
	  use_alone_is_saved_once_a_day_or_before_the_unit_is_lost,
	  the_later_use_wins_and_a_unit_that_is_gone_is_forgotten, a_record_is_read_whole_or_not_at_all)
