/*
 * The thread that turns a signal, or the end of the time allowed, into a cancellation, and then sees that the
 * process ends. Other threads may be stuck in a call that nothing wakes (on a hung mount, on a pipe that
 * nobody reads) and hold locks there, so this one takes no lock and writes to no file: it has others do that.
 */
#pragma once

#include "cachepipe/base/thread.h"
#include "cachepipe/command/task.h"

struct watchdog {
	struct cancel cancel;
	int64_t timeout;   /* 0 for none. */
	atomic_int status; /* To exit with if the main thread cannot. */
	int signal;        /* The one that was caught, or 0. Read it once stopped. */

	/* The tasks that are running, or NULL. While one publishes, the process gets longer to clean up. */
	const struct tasks *_Atomic running;

	struct error reason;
	int signals, stop;
	struct thread thread;
};

/* Needs `process_hold_signals`. */
bool watchdog_start(struct watchdog *watchdog, int64_t timeout, int status, struct error *error);

/* Signals that come later stay pending. Does nothing to one that is stopped or zeroed. */
void watchdog_stop(struct watchdog *watchdog);
