#include "cachepipe/base/cancel.h"

#include <errno.h>
#include <time.h>

#include "cachepipe/base/clock.h"

static void follow_parent(void *context)
{
	struct cancel *cancel = context;

	cancel_raise(cancel, &cancel->parent->error);
}

void cancel_init(struct cancel *cancel, struct cancel *parent)
{
	*cancel = (struct cancel){ .lock = PTHREAD_MUTEX_INITIALIZER, .parent = parent };
	if (parent)
		cancel_watch(parent, &cancel->on_parent, follow_parent, cancel);
}

void cancel_destroy(struct cancel *cancel)
{
	if (cancel->parent)
		cancel_unwatch(cancel->parent, &cancel->on_parent);
	pthread_mutex_destroy(&cancel->lock);
}

void cancel_raise(struct cancel *cancel, const struct error *error)
{
	pthread_mutex_lock(&cancel->lock);
	if (!cancel_raised(cancel)) {
		cancel->error = *error;
		atomic_store_explicit(&cancel->raised, true, memory_order_release);
		for (struct cancel_watch *watch = cancel->watches; watch; watch = watch->next)
			watch->wake(watch->context);
	}
	pthread_mutex_unlock(&cancel->lock);
}

bool cancel_check(const struct cancel *cancel, struct error *error)
{
	if (!cancel_raised(cancel))
		return true;
	*error = cancel->error;
	return false;
}

void cancel_watch(struct cancel *cancel, struct cancel_watch *watch, void (*wake)(void *), void *context)
{
	pthread_mutex_lock(&cancel->lock);
	*watch = (struct cancel_watch){ .wake = wake, .context = context, .next = cancel->watches };
	cancel->watches = watch;
	if (cancel_raised(cancel))
		wake(context);
	pthread_mutex_unlock(&cancel->lock);
}

void cancel_unwatch(struct cancel *cancel, struct cancel_watch *watch)
{
	pthread_mutex_lock(&cancel->lock);
	for (struct cancel_watch **link = &cancel->watches; *link; link = &(*link)->next) {
		if (*link == watch) {
			*link = watch->next;
			break;
		}
	}
	pthread_mutex_unlock(&cancel->lock);
}

/* Works like `gate_wait`, but also returns false once `clock_now` has reached `deadline`. */
static bool gate_wait_until(struct gate *gate, int64_t deadline)
{
	struct timespec until = { .tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND };

	return !cancel_raised(gate->cancel) &&
	       pthread_cond_timedwait(&gate->changed, &gate->lock, &until) != ETIMEDOUT &&
	       !cancel_raised(gate->cancel);
}

bool cancel_sleep(struct cancel *cancel, int64_t duration)
{
	int64_t deadline = clock_now() + duration;
	struct gate gate;

	gate_init(&gate, cancel);
	gate_lock(&gate);
	while (gate_wait_until(&gate, deadline))
		;
	gate_unlock(&gate);
	gate_destroy(&gate);
	return !cancel_raised(cancel);
}

static void wake_gate(void *context)
{
	gate_lock(context);
	gate_broadcast(context);
	gate_unlock(context);
}

void gate_init(struct gate *gate, struct cancel *cancel)
{
	pthread_condattr_t monotonic;

	*gate = (struct gate){ .lock = PTHREAD_MUTEX_INITIALIZER, .cancel = cancel };
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&gate->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	cancel_watch(cancel, &gate->watch, wake_gate, gate);
}

void gate_destroy(struct gate *gate)
{
	cancel_unwatch(gate->cancel, &gate->watch);
	pthread_cond_destroy(&gate->changed);
	pthread_mutex_destroy(&gate->lock);
}

void gate_lock(struct gate *gate)
{
	pthread_mutex_lock(&gate->lock);
}

void gate_unlock(struct gate *gate)
{
	pthread_mutex_unlock(&gate->lock);
}

void gate_broadcast(struct gate *gate)
{
	pthread_cond_broadcast(&gate->changed);
}

bool gate_wait(struct gate *gate)
{
	if (!cancel_raised(gate->cancel))
		pthread_cond_wait(&gate->changed, &gate->lock);
	return !cancel_raised(gate->cancel);
}
