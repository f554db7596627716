/* Named threads, and loops spread over them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"

/*
 * The owner says which job a thread works for. A thread inherits the owner of the thread that started it, so
 * all the threads of one job agree, and jobs that run at once in one process do not mix.
 */
struct thread_owner {
	const char *job;          /* The name of the cache; NULL where the process handles only one. */
	struct monitor *monitors; /* These are told of the thread's work; see measure/monitor.h. */
};

/*
 * Returns the calling thread's owner. A change to it also applies to the threads that it starts afterwards.
 */
struct thread_owner *thread_owner(void);

struct thread {
	struct thread_owner owner;
	pthread_t handle;
	bool running;
	char name[24];
	void (*run)(void *context);
	void *context;
};

/* Starts a thread with a name such as "worker 2". `thread` must stay in place until it is joined. */
bool thread_start(struct thread *thread, const char *role, unsigned number, void (*run)(void *),
		  void *context, struct error *error);

/* Waits for a thread to end. It does nothing if `thread` is zeroed, or did not start. */
void thread_join(struct thread *thread);

/* Lets go of a thread that may be stuck. Use it only when the process is about to end. */
void thread_detach(struct thread *thread);

/* Returns the calling thread's name, which labels its track in a trace. The first thread is "main". */
const char *thread_name(void);

/* Does one share of a loop, which is the items from `first` up to but not including `end`. */
typedef bool thread_loop_body(void *context, size_t first, size_t end, struct error *error);

/*
 * Runs `body` over `count` items, `grain` at a time, on up to `workers` threads, the caller's among them.
 * Stops at the first failure, or on cancellation.
 */
bool thread_loop(size_t count, size_t grain, unsigned workers, const struct cancel *cancel,
		 thread_loop_body *body, void *context, struct error *error);
