/* Named threads, and loops spread over them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"

/*
 * On whose behalf a thread works. A thread starts with a copy of its starter's, so all the threads of one job
 * share it, and jobs that run at once in one process do not mix.
 */
struct thread_owner {
	const char *job;          /* The name of the cache; NULL where the process handles only one. */
	struct monitor *monitors; /* Who hears of its work; see measure/monitor.h. */
};

/* The calling thread's, which it may change for itself and for the threads that it starts afterwards. */
struct thread_owner *thread_owner(void);

struct thread {
	struct thread_owner owner;
	pthread_t handle;
	bool running;
	char name[24];
	void (*run)(void *context);
	void *context;
};

/* Starts "`role` `number`", such as "worker 2". `thread` must stay in place until it is joined. */
bool thread_start(struct thread *thread, const char *role, unsigned number, void (*run)(void *),
		  void *context, struct error *error);

/* Does nothing to a zeroed thread, or one that did not start. */
void thread_join(struct thread *thread);

/* In place of joining a thread that may be stuck, when the process is about to end. */
void thread_detach(struct thread *thread);

/* The calling thread's name, which is its track in a trace; "main" unless it was started here. */
const char *thread_name(void);

/* One share of a loop: the items from `first` up to `end`. */
typedef bool thread_loop_body(void *context, size_t first, size_t end, struct error *error);

/*
 * Runs `body` over `count` items, `grain` at a time, on up to `workers` threads, the caller's among them.
 * Stops at the first failure, or on cancellation.
 */
bool thread_loop(size_t count, size_t grain, unsigned workers, const struct cancel *cancel,
		 thread_loop_body *body, void *context, struct error *error);
