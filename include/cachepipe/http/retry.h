/*
 * When a failed request is made again. Whoever made the attempt gives advice, and this decides, waits, and
 * tells the user:
 *
 *	do
 *		ok = attempt(&retry);
 *	while (!ok && retry_again(&retry, policy, cancel, error));
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/http/transport.h"

/* How one server is treated, and what is known of it. Threads share it. */
struct retry_policy {
	unsigned retries;
	int64_t stall_timeout;
	const struct warnings *warnings; /* Where retries are announced; may be NULL. */

	/*
	 * Whether `retries` is only a guide. A server that has worked and then fails is probably restarting,
	 * and is tried for longer. One that has only ever been silent is given up sooner.
	 */
	bool adapts;

	/* What has been learnt of the server starts zeroed. */
	atomic_bool has_answered;
	_Atomic int64_t first_silence; /* By `clock_now`, as are the next two. */
	_Atomic int64_t probed_at;
	_Atomic int64_t announced_at;
	atomic_bool given_up;
};

enum retry_advice {
	RETRY_NEVER,
	RETRY_NOW,       /* The cause is mended: a region, the clock, credentials. Not counted as a retry. */
	RETRY_LATER,     /* The fault may pass. */
	RETRY_WHEN_BACK, /* The fault may pass, and the server seems to be down. */
};

/* The attempts at one request. Starts zeroed. */
struct retry {
	int64_t deadline; /* By `clock_now`, for all attempts together; or 0. */

	/* Set by the attempt that failed. */
	enum retry_advice advice;
	int64_t asked_wait;
	bool silent;

	unsigned repeats; /* The attempts before this one. */
	unsigned retries, corrections;
	int64_t failing_since;
};

/*
 * `transport_send`, within the time that the policy leaves to this attempt. If there is no reply, or its
 * status is that of a passing fault, it sets the advice.
 */
bool retry_send(struct retry *retry, struct retry_policy *policy, struct transport *transport,
		const struct transport_request *request, struct transport_reply *reply, struct cancel *cancel,
		struct error *error);

/* After a failed attempt: waits and returns true if another is due. Otherwise the error is final. */
bool retry_again(struct retry *retry, struct retry_policy *policy, struct cancel *cancel,
		 struct error *error);

/* The attempt got somewhere before it failed, so the count starts again. */
void retry_note_progress(struct retry *retry);

/* The wait before retry number `retry`, from 1: doubling, and between half and all of that by `chance`. */
int64_t retry_backoff(unsigned retry, uint32_t chance);
