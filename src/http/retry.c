/*
 * A policy that adapts gives a server that has never answered two attempts, of 15 and 10 seconds at the usual
 * stall timeout. After that each request only probes it, for 3 seconds, and those that follow a probe closely
 * are not made at all. So a restore and a later save together lose about half a minute to it.
 */
#include "cachepipe/http/retry.h"

#include "cachepipe/base/clock.h"
#include "cachepipe/base/os/process.h"
#include "cachepipe/http/reply.h"

#define FIRST_BACKOFF (100 * MILLISECOND)
#define LONGEST_BACKOFF (10 * SECOND)
#define LONGEST_ASKED_WAIT (60 * SECOND)
#define MAX_CORRECTIONS 4

/* How long a server may take to restart, and how often it is tried meanwhile. */
#define RESTART_TIME (25 * SECOND)
#define RESTART_BACKOFF (2 * SECOND)

/* When all connections fail together, one line tells it. */
#define ANNOUNCEMENT_GAP SECOND

static int64_t shorter(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static bool has_only_been_silent(const struct retry_policy *policy)
{
	return policy->adapts && !policy->has_answered && policy->first_silence;
}

static bool was_just_probed(const struct retry_policy *policy)
{
	return policy->probed_at && clock_now() - policy->probed_at < policy->stall_timeout;
}

static void set_time_limits(const struct retry *retry, const struct retry_policy *policy,
			    struct transport_request *request)
{
	request->stall_timeout = policy->stall_timeout;
	if (has_only_been_silent(policy)) {
		request->stall_timeout =
			policy->given_up ? policy->stall_timeout / 5 : policy->stall_timeout / 3 * 2;
		request->digest_timeout = 0;
	}
	if (retry->deadline) {
		int64_t left = retry->deadline - clock_now();

		request->timeout = left > MILLISECOND ? left : MILLISECOND;
	}
}

static enum retry_advice advice_for(long status)
{
	if (status == 502 || status == 503 || status == 504)
		return RETRY_WHEN_BACK;

	bool is_lasting = status == 501 || status == 505 || status == 507;

	if (status == 408 || status == 423 || status == 429 || (status >= 500 && !is_lasting))
		return RETRY_LATER;
	return RETRY_NEVER;
}

static int64_t asked_wait(const struct transport_reply *reply)
{
	const char *text = transport_header(reply, "Retry-After");
	int64_t now = text ? reply_date(transport_header(reply, "Date")) : 0;

	return reply_retry_after(text, now ? now : clock_wall());
}

static void note_silence(struct retry *retry, struct retry_policy *policy)
{
	int64_t none = 0;

	if (policy->given_up)
		policy->probed_at = clock_now();
	atomic_compare_exchange_strong(&policy->first_silence, &none, clock_now());
	retry->silent = true;
}

bool retry_send(struct retry *retry, struct retry_policy *policy, struct transport *transport,
		const struct transport_request *request, struct transport_reply *reply, struct cancel *cancel,
		struct error *error)
{
	struct transport_request attempt = *request;

	if (has_only_been_silent(policy) && was_just_probed(policy)) {
		*reply = (struct transport_reply){ 0 };
		return fail(error, ERROR_FAILED, "the server has never answered");
	}
	attempt.fresh |= retry->repeats > 0;
	set_time_limits(retry, policy, &attempt);

	bool answered = transport_send(transport, &attempt, reply, cancel, error);

	retry->repeats += reply->sent_twice;

	/* 100 Continue counts, since a long upload may be the first request. */
	if (reply->status >= 100 && advice_for(reply->status) == RETRY_NEVER)
		policy->has_answered = true;
	if (answered) {
		retry->advice = advice_for(reply->status);
		retry->asked_wait = asked_wait(reply);
	} else if (reply->transient) {
		retry->advice = RETRY_WHEN_BACK;
		if (reply->stalled)
			note_silence(retry, policy);
	}
	return answered;
}

int64_t retry_backoff(unsigned retry, uint32_t chance)
{
	int64_t wait = FIRST_BACKOFF;

	for (unsigned i = 1; i < retry && wait < LONGEST_BACKOFF; i++)
		wait *= 2;
	wait = shorter(wait, LONGEST_BACKOFF);
	return wait / 2 + (int64_t)((double)wait / 2 * chance / UINT32_MAX);
}

static bool has_retries_left(const struct retry *retry, struct retry_policy *policy)
{
	if (retry->silent && has_only_been_silent(policy)) {
		if (retry->retries > 0)
			policy->given_up = true;
		return !policy->given_up;
	}

	bool may_be_restarting = policy->adapts && policy->has_answered && retry->advice == RETRY_WHEN_BACK;
	bool is_within_count = retry->retries < policy->retries;

	if (!may_be_restarting)
		return is_within_count;
	return clock_now() - retry->failing_since < RESTART_TIME || (is_within_count && !retry->silent);
}

static void announce(struct retry_policy *policy, int64_t wait, const struct error *error)
{
	int64_t last = policy->announced_at, now = clock_now();

	if (last && now - last < ANNOUNCEMENT_GAP)
		return;
	if (atomic_compare_exchange_strong(&policy->announced_at, &last, now))
		warning(policy->warnings, "%s; retrying in %.1fs", error->message, (double)wait / SECOND);
}

static bool wait_to_retry(struct retry *retry, struct retry_policy *policy, struct cancel *cancel,
			  struct error *error)
{
	int64_t wait = retry_backoff(++retry->retries, (uint32_t)os_random());

	if (retry->retries > policy->retries)
		wait = shorter(wait, RESTART_BACKOFF);
	wait += shorter(retry->asked_wait, LONGEST_ASKED_WAIT);
	if (retry->deadline && clock_now() + wait >= retry->deadline)
		return false;
	announce(policy, wait, error);
	return cancel_sleep(cancel, wait) || cancel_check(cancel, error);
}

static bool is_another_due(struct retry *retry, struct retry_policy *policy, struct cancel *cancel,
			   struct error *error)
{
	retry->repeats++;
	if (retry->advice == RETRY_NOW)
		return ++retry->corrections <= MAX_CORRECTIONS;
	if (!retry->failing_since)
		retry->failing_since = clock_now();
	if (has_retries_left(retry, policy))
		return wait_to_retry(retry, policy, cancel, error);
	if (retry->repeats > 1)
		error_set(error, error->kind, "%s (tried %u times)", error->message, retry->repeats);
	return false;
}

bool retry_again(struct retry *retry, struct retry_policy *policy, struct cancel *cancel, struct error *error)
{
	bool again = retry->advice != RETRY_NEVER && cancel_check(cancel, error) &&
		     is_another_due(retry, policy, cancel, error);

	retry->advice = RETRY_NEVER;
	retry->asked_wait = 0;
	retry->silent = false;
	return again;
}

void retry_note_progress(struct retry *retry)
{
	retry->retries = retry->corrections = 0;
	retry->failing_since = 0;
}
