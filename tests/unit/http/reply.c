#include "cachepipe/http/reply.h"

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "unit.h"

#define NOON (INT64_C(1700049600) * SECOND) /* 2023-11-15 */

START_TEST(content_range_must_be_possible)
{
	const char *bad[] = { "",
			      "bytes */10",
			      "bytes 0--1/0",
			      "bytes 5-4/10",
			      "bytes 0-10/10",
			      "items 0-1/2",
			      "bytes 0-1/2x",
			      "bytes 0-1",
			      "bytes 0-1/99999999999999999999" };
	struct reply_range range;

	ck_assert(reply_content_range("bytes 5-9/10", &range));
	ck_assert(range.start == 5 && range.end == 10 && range.total == 10);
	ck_assert(reply_content_range("bytes 0-0/*", &range) && range.total == REPLY_UNKNOWN);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert_msg(!reply_content_range(bad[i], &range), "%s", bad[i]);
}

START_TEST(dates_come_in_both_forms)
{
	ck_assert_int_eq(reply_date("Wed, 15 Nov 2023 12:00:00 GMT"), NOON);
	ck_assert_int_eq(reply_date("2023-11-15T12:00:00.250Z"), NOON + 250 * MILLISECOND);
	ck_assert_int_eq(reply_date("2023-11-15T14:30:00+02:30"), NOON);
	ck_assert_int_eq(reply_date("9999-11-15T12:00:00Z"), 0);
	ck_assert_int_eq(reply_date("soon"), 0);
	ck_assert_int_eq(reply_date(NULL), 0);
}

START_TEST(retry_after_is_seconds_or_a_date)
{
	ck_assert_int_eq(reply_retry_after("3", NOON), 3 * SECOND);
	ck_assert_int_eq(reply_retry_after("Wed, 15 Nov 2023 12:00:07 GMT", NOON), 7 * SECOND);
	ck_assert_int_eq(reply_retry_after("Wed, 15 Nov 2023 11:00:00 GMT", NOON), 0);
	ck_assert_int_eq(reply_retry_after("-1", NOON), 0);
	ck_assert_int_gt(reply_retry_after("9223372036854775807", NOON), 0);
}

UNIT_MAIN("http reply", content_range_must_be_possible, dates_come_in_both_forms,
	  retry_after_is_seconds_or_a_date)
