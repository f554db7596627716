/*
 * Cancellation. The first error of a job cancels it, which wakes every waiter; signals and deadlines cancel
 * it in the same way. Cancelling a parent cancels its children, with the same error.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/error.h"

struct cancel_watch {
	void (*wake)(void *context);
	void *context;
	struct cancel_watch *next;
};

struct cancel {
	pthread_mutex_t lock;
	struct cancel_watch *watches; /* `lock` guards the list. */
	struct error error;           /* It is written once, before `raised` is set. */
	atomic_bool raised;
	struct cancel *parent;
	struct cancel_watch on_parent;
};

/* `parent` may be NULL. */
void cancel_init(struct cancel *cancel, struct cancel *parent);
void cancel_destroy(struct cancel *cancel);

/* Cancels the job, unless an earlier error has done so. Never call it while holding the lock of a gate. */
void cancel_raise(struct cancel *cancel, const struct error *error);

static inline bool cancel_raised(const struct cancel *cancel)
{
	return atomic_load_explicit(&cancel->raised, memory_order_acquire);
}

/* Returns true if work may go on. Otherwise it copies the job's first error to `error`. */
bool cancel_check(const struct cancel *cancel, struct error *error);

/* Calls `wake` on cancellation, or now if that has happened; never after `cancel_unwatch` has returned. */
void cancel_watch(struct cancel *cancel, struct cancel_watch *watch, void (*wake)(void *), void *context);
void cancel_unwatch(struct cancel *cancel, struct cancel_watch *watch);

/* Sleeps, and returns false as soon as the job is cancelled. */
bool cancel_sleep(struct cancel *cancel, int64_t duration);

/*
 * A mutex and a condition variable that cancellation wakes:
 *
 *	gate_lock(gate);
 *	while (!can_put(channel) && gate_wait(gate))
 *		;
 */
struct gate {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cancel *cancel;
	struct cancel_watch watch;
};

void gate_init(struct gate *gate, struct cancel *cancel);
void gate_destroy(struct gate *gate);
void gate_lock(struct gate *gate);
void gate_unlock(struct gate *gate);
void gate_broadcast(struct gate *gate);

/* Waits for a broadcast. Returns false if the job is cancelled. */
bool gate_wait(struct gate *gate);
