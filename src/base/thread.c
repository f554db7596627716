#include "cachepipe/base/thread.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cachepipe/base/buffer.h"

/* Small enough for a hundred threads under `ulimit -v`; nothing here recurses on large frames. */
#define STACK_SIZE (1 * MIB)

static _Thread_local const char *own_name = "main";
static _Thread_local struct thread_owner owner;

static void *thread_main(void *argument)
{
	struct thread *thread = argument;

	own_name = thread->name;
	owner = thread->owner;
	thread->run(thread->context);
	return NULL;
}

bool thread_start(struct thread *thread, const char *role, unsigned number, void (*run)(void *),
		  void *context, struct error *error)
{
	pthread_attr_t attributes;

	*thread = (struct thread){ .owner = owner, .run = run, .context = context };
	snprintf(thread->name, sizeof(thread->name), "%s %u", role, number);

	int status = pthread_attr_init(&attributes);

	if (status == 0) {
		status = pthread_attr_setstacksize(&attributes, STACK_SIZE);
		if (status == 0)
			status = pthread_create(&thread->handle, &attributes, thread_main, thread);
		pthread_attr_destroy(&attributes);
	}
	thread->running = status == 0;
	errno = status;
	return thread->running || fail_errno(error, "cannot start a thread for %s", thread->name);
}

void thread_join(struct thread *thread)
{
	if (thread->running)
		pthread_join(thread->handle, NULL);
	thread->running = false;
}

void thread_detach(struct thread *thread)
{
	if (thread->running)
		pthread_detach(thread->handle);
	thread->running = false;
}

const char *thread_name(void)
{
	return own_name;
}

struct thread_owner *thread_owner(void)
{
	return &owner;
}

struct loop {
	size_t count, grain;
	const struct cancel *cancel;
	thread_loop_body *body;
	void *context;
	atomic_size_t next;
	atomic_bool failed;
	struct error *error; /* Written by whoever sets `failed`. */
};

static void run_loop(void *context)
{
	struct loop *loop = context;
	struct error error;

	while (!atomic_load(&loop->failed)) {
		size_t first = atomic_fetch_add(&loop->next, loop->grain);

		if (first >= loop->count)
			return;

		size_t end = loop->count - first > loop->grain ? first + loop->grain : loop->count;
		bool ok = cancel_check(loop->cancel, &error) && loop->body(loop->context, first, end, &error);

		if (!ok && !atomic_exchange(&loop->failed, true))
			*loop->error = error;
	}
}

bool thread_loop(size_t count, size_t grain, unsigned workers, const struct cancel *cancel,
		 thread_loop_body *body, void *context, struct error *error)
{
	struct loop loop = { .count = count,
			     .grain = grain,
			     .cancel = cancel,
			     .body = body,
			     .context = context,
			     .error = error };
	size_t shares = (count + grain - 1) / grain;
	size_t wanted = shares < workers ? shares : workers;
	struct thread *helpers = wanted > 1 ? memory_new(wanted - 1, sizeof(*helpers)) : NULL;
	unsigned started = 0;
	struct error ignored;

	/* Helpers only make it faster, so the loop does without those that it cannot have. */
	while (started + 1 < wanted &&
	       thread_start(&helpers[started], "worker", started + 2, run_loop, &loop, &ignored))
		started++;
	run_loop(&loop);
	for (unsigned i = 0; i < started; i++)
		thread_join(&helpers[i]);
	free(helpers);
	return !loop.failed;
}
