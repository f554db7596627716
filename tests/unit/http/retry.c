#include "cachepipe/http/retry.h"

#include "cachepipe/base/clock.h"
#include "unit.h"

static struct retry_policy policy;
static struct retry retry;
static struct cancel cancel;
static struct error error;

/* How often the policy repeats a request that always fails with this advice. */
static unsigned repeats_after(enum retry_advice advice)
{
	unsigned repeats = 0;

	for (retry.advice = advice; retry_again(&retry, &policy, &cancel, &error); retry.advice = advice)
		repeats++;
	return repeats;
}

START_TEST(backoff_doubles_with_jitter_up_to_a_ceiling)
{
	ck_assert_int_eq(retry_backoff(1, 0), 50 * MILLISECOND);
	ck_assert_int_eq(retry_backoff(1, UINT32_MAX), 100 * MILLISECOND);
	ck_assert_int_eq(retry_backoff(4, UINT32_MAX), 800 * MILLISECOND);
	ck_assert_int_eq(retry_backoff(UINT32_MAX, UINT32_MAX), 10 * SECOND);
}

START_TEST(only_a_passing_fault_is_retried_and_only_so_often)
{
	cancel_init(&cancel, NULL);
	policy.retries = 1;
	error_set(&error, ERROR_FAILED, "HTTP 500");
	ck_assert_uint_eq(repeats_after(RETRY_NEVER), 0);
	ck_assert_uint_eq(repeats_after(RETRY_LATER), 1);
	ck_assert_str_eq(error.message, "HTTP 500 (tried 2 times)");
}

START_TEST(corrections_need_no_retries_but_cannot_go_on_for_ever)
{
	cancel_init(&cancel, NULL);
	ck_assert_uint_eq(repeats_after(RETRY_NOW), 4);
	retry_note_progress(&retry);
	ck_assert_uint_eq(repeats_after(RETRY_NOW), 4);
}

START_TEST(no_wait_outlasts_the_deadline_or_a_cancellation)
{
	cancel_init(&cancel, NULL);
	policy.retries = 5;
	retry = (struct retry){ .deadline = clock_now() + 10 * SECOND, .asked_wait = 30 * SECOND };
	ck_assert_uint_eq(repeats_after(RETRY_LATER), 0);

	retry = (struct retry){ 0 };
	cancel_raise(&cancel, &(struct error){ ERROR_CANCELLED, "stopped" });
	ck_assert_uint_eq(repeats_after(RETRY_NOW), 0);
	ck_assert_int_eq(error.kind, ERROR_CANCELLED);
}

UNIT_MAIN("retry", backoff_doubles_with_jitter_up_to_a_ceiling,
	  only_a_passing_fault_is_retried_and_only_so_often,
	  corrections_need_no_retries_but_cannot_go_on_for_ever,
	  no_wait_outlasts_the_deadline_or_a_cancellation)
