#include "cli/process/watchdog.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cli/process/process.h"

#define GRACE (1500 * MILLISECOND)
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
		struct signalfd_siginfo caught;

		if (ppoll(waits, COUNT_OF(waits), deadline == NEVER ? NULL : &timeout, NULL) <= 0)
			continue;
		if (waits[1].revents && read(watchdog->signals, &caught, sizeof(caught)) == sizeof(caught)) {
			watchdog->signal = (int)caught.ssi_signo;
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

/* Keeps off stdio, whose lock the stuck thread may hold, and off a standard error that is full. */
static noreturn void give_up(const struct watchdog *watchdog, const struct error *error)
{
	struct pollfd log = { .fd = STDERR_FILENO, .events = POLLOUT };

	if (poll(&log, 1, 0) > 0)
		dprintf(STDERR_FILENO, "cachepipe: %s\n", error->message);
	if (watchdog->signal)
		process_die_of(watchdog->signal);
	_exit(watchdog->timeout_status);
}

static void watch(void *context)
{
	struct watchdog *watchdog = context;
	struct error error;

	if (await(watchdog, watchdog->timeout ? clock_now() + watchdog->timeout : NEVER) == EVENT_STOP)
		return;
	explain(watchdog, &error);
	cancel_raise(&watchdog->cancel, &error);

	/* A whole period must pass with nothing to clean up, which leaves time to report after a job. */
	for (;;) {
		bool was_patient = watchdog->patient;
		enum event event = await(watchdog, clock_now() + GRACE);

		if (event == EVENT_STOP)
			return;
		if (event == EVENT_DEADLINE && !was_patient && !watchdog->patient)
			give_up(watchdog, &error);
	}
}

bool watchdog_start(struct watchdog *watchdog, int64_t timeout, int timeout_status, struct error *error)
{
	*watchdog = (struct watchdog){ .timeout = timeout, .timeout_status = timeout_status, .stop = -1 };
	cancel_init(&watchdog->cancel, NULL);
	watchdog->signals = signalfd(-1, process_ending_signals(), SFD_CLOEXEC | SFD_NONBLOCK);
	if (watchdog->signals >= 0)
		watchdog->stop = eventfd(0, EFD_CLOEXEC);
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
	eventfd_write(watchdog->stop, 1);
	thread_join(&watchdog->thread);
	io_close(watchdog->stop);
	io_close(watchdog->signals);
	cancel_destroy(&watchdog->cancel);
}
