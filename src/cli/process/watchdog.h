/* The thread that turns a signal, or the end of the time allowed, into a cancellation. */
#pragma once

#include "cachepipe/base/thread.h"

struct watchdog {
	struct cancel cancel;
	int64_t timeout;    /* 0 for none. */
	int timeout_status; /* To exit with if the main thread cannot. */
	int signal;         /* The one that was caught, or 0. Read it once stopped. */

	/*
	 * Set while there may be something to clean up. At other times, a process that outlasts its
	 * cancellation is stuck in a call that nothing wakes, such as a write to a pipe that nobody reads,
	 * and is ended.
	 */
	atomic_bool patient;

	int signals, stop;
	struct thread thread;
};

/* Needs `process_hold_signals`. */
bool watchdog_start(struct watchdog *watchdog, int64_t timeout, int timeout_status, struct error *error);

/* Signals that come later stay pending. Does nothing to one that is stopped or zeroed. */
void watchdog_stop(struct watchdog *watchdog);
