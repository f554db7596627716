/*
 * What the whole process has once: the options, the open stores, the files that it reports to, the trace and
 * the watchdog. What each cache has for itself is in command/task.h.
 */
#pragma once

#include "cachepipe/command/address.h"
#include "cachepipe/command/task.h"
#include "cachepipe/measure/summary.h"
#include "cachepipe/measure/trace.h"
#include "cachepipe/project/plan.h"
#include "cli/options/options.h"
#include "cli/output/trace_file.h"
#include "cli/process/watchdog.h"
#include "cli/status.h"

struct session {
	const struct options *options;
	struct agent agent;
	struct cache cache; /* What the command line says of a cache. The plan of --auto adds to that. */
	struct plan plan;   /* With --auto. The tasks borrow from it. */
	struct tasks tasks;
	struct store_config config;
	struct watchdog watchdog;
	struct summary summary;
	struct trace *trace;
	struct output standard, json, outputs;
	struct trace_file trace_file;
	bool status_is_final; /* `run`'s command has set the status, and no failure of ours changes it. */
	int signal;           /* The signal that the process is to die of in the end; or 0. */
};

void session_init(struct session *session, const struct options *options);

/*
 * Starts the clock of --timeout, and makes `agent` and `tasks` ready. All refusals come before the store is
 * touched.
 */
bool session_open(struct session *session, struct error *error);

/* Adds a task with the command line's cache and requests. It stays in place until the next is added. */
struct task *session_add_task(struct session *session, const char *name);

/*
 * Starts the clock of --timeout again, with a new `agent.cancel`, after `session_pause`. `status` is the
 * watchdog's.
 */
bool session_resume(struct session *session, int status, struct error *error);

/* Stops the clock of --timeout. False if a signal has come, which is then in `signal`. */
bool session_pause(struct session *session);

/* Prints an error, or a warning under --soft-fail, and returns the status that it calls for. */
int session_complain(const struct session *session, const struct error *error);

/* Complains of a failure outside any job, and writes it as `command`'s report in JSON. */
int session_fail(struct session *session, enum command command, const struct error *error);

/* Fails a command line that was not understood. Call this in place of `session_open`. */
int session_refuse(struct session *session, const struct error *error);

/* Releases everything and returns the status to exit with, unless there is a signal to die of. */
int session_close(struct session *session, int status);
