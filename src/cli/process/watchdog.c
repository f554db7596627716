#include "cli/process/watchdog.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/process.h"
#include "cli/output/log.h"
#include "cli/process/process.h"
#include "cli/status.h"

/* From the cancellation to a forced end, which comes well within the 5 s that the manual promises. */
#define IDLE_GRACE (1500 * MILLISECOND)
#define LONGEST_GRACE (4000 * MILLISECOND)
#define FAREWELL_TIME (200 * MILLISECOND)

#define CHECK_INTERVAL (100 * MILLISECOND)
#define NEVER INT64_MAX

enum event {
	EVENT_STOP,
	EVENT_SIGNAL,
	EVENT_DEADLINE,
};

static enum event await(struct watchdog *watchdog, int64_t deadline)
{
	struct pollfd waits[] = { { .fd = watchdog->stop, .events = POLLIN },
				  { .fd = watchdog->signal ? -1 : watchdog->signals, .events = POLLIN } };

	for (int64_t left; (left = deadline - clock_now()) > 0;) {
		struct timespec timeout = { .tv_sec = left / SECOND, .tv_nsec = left % SECOND };

		if (ppoll(waits, COUNT_OF(waits), deadline == NEVER ? NULL : &timeout, NULL) <= 0)
			continue;

		int caught = waits[1].revents ? os_signals_take(watchdog->signals) : 0;

		if (caught) {
			watchdog->signal = caught;
			return EVENT_SIGNAL;
		}
		if (waits[0].revents)
			return EVENT_STOP;
	}
	return EVENT_DEADLINE;
}

static void explain(const struct watchdog *watchdog, struct error *error)
{
	static const char *const names[] = {
		[SIGHUP] = "HUP", [SIGINT] = "INT", [SIGQUIT] = "QUIT", [SIGTERM] = "TERM"
	};

	if (watchdog->signal == 0)
		error_set(error, ERROR_CANCELLED, "timed out after %gs (--timeout)",
			  (double)watchdog->timeout / (double)SECOND);
	else
		error_set(error, ERROR_CANCELLED, "interrupted by SIG%s", names[watchdog->signal]);
}

static void raise_cancel(void *context)
{
	struct watchdog *watchdog = context;

	cancel_raise(&watchdog->cancel, &watchdog->reason);
}

static bool is_publishing(const struct watchdog *watchdog)
{
	const struct tasks *running = watchdog->running;

	return running && tasks_are_publishing(running);
}

/* Keeps off stdio's streams, whose locks a stuck thread may hold. */
static void say_farewell(void *context)
{
	const struct watchdog *watchdog = context;

	dprintf(STDERR_FILENO, "cachepipe: %s, and a system call has not returned%s\n",
		watchdog->reason.message,
		is_publishing(watchdog) ? "; the destination may be partly updated" : "");
}

static noreturn void give_up(struct watchdog *watchdog)
{
	struct thread speaker;
	struct error ignored;

	if (thread_start(&speaker, "watchdog", 3, say_farewell, watchdog, &ignored)) {
		thread_detach(&speaker);
		poll(NULL, 0, FAREWELL_TIME / MILLISECOND);
	}
	if (watchdog->signal)
		process_die_of(watchdog->signal);
	_exit(is_publishing(watchdog) ? STATUS_PARTIAL : watchdog->status);
}

/* True if the main thread wound up in time. The idle grace is for its report, after the jobs have ended. */
static bool await_stop(struct watchdog *watchdog)
{
	int64_t now = clock_now(), last = now + LONGEST_GRACE, idle_until = now + IDLE_GRACE;

	for (; now < last && now < idle_until; now = clock_now()) {
		if (await(watchdog, now + CHECK_INTERVAL) == EVENT_STOP)
			return true;
		if (watchdog->running)
			idle_until = clock_now() + IDLE_GRACE;
	}
	return false;
}

static void watch(void *context)
{
	struct watchdog *watchdog = context;
	struct thread canceller;
	struct error ignored;

	if (await(watchdog, watchdog->timeout ? clock_now() + watchdog->timeout : NEVER) == EVENT_STOP)
		return;
	explain(watchdog, &watchdog->reason);
	log_set_hurried(true);
	if (!thread_start(&canceller, "watchdog", 2, raise_cancel, watchdog, &ignored))
		raise_cancel(watchdog);
	if (!await_stop(watchdog)) {
		thread_detach(&canceller);
		give_up(watchdog);
	}
	thread_join(&canceller);
	log_set_hurried(false);
}

bool watchdog_start(struct watchdog *watchdog, int64_t timeout, int status, struct error *error)
{
	*watchdog = (struct watchdog){ .timeout = timeout, .status = status, .stop = -1 };
	cancel_init(&watchdog->cancel, NULL);
	watchdog->signals = os_signals_open(process_ending_signals());
	if (watchdog->signals >= 0)
		watchdog->stop = os_event_open();
	if (watchdog->stop < 0)
		error_set_errno(error, "cannot watch for signals");
	else if (thread_start(&watchdog->thread, "watchdog", 1, watch, watchdog, error))
		return true;
	io_close(watchdog->stop);
	io_close(watchdog->signals);
	cancel_destroy(&watchdog->cancel);
	return false;
}

void watchdog_stop(struct watchdog *watchdog)
{
	if (!watchdog->thread.running)
		return;
	os_event_raise(watchdog->stop);
	thread_join(&watchdog->thread);
	io_close(watchdog->stop);
	io_close(watchdog->signals);
	cancel_destroy(&watchdog->cancel);
}
