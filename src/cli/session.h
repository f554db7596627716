/* What every command sets up from its options, and how it reports and ends. */
#pragma once

#include "cachepipe/command/address.h"
#include "cachepipe/job/report.h"
#include "cachepipe/measure/summary.h"
#include "cachepipe/measure/trace.h"
#include "cli/options/options.h"
#include "cli/output/output.h"
#include "cli/process/watchdog.h"

enum status {
	STATUS_DONE,
	STATUS_FAILED,
	STATUS_USAGE,
	STATUS_NO_MATCH,
	STATUS_PARTIAL,
};

struct session {
	const struct options *options;
	struct job job;
	struct store_config config;
	struct job_progress progress;
	struct watchdog watchdog;
	struct summary summary;
	struct trace *trace;
	struct output standard, json, outputs, trace_file;
	bool status_is_final; /* It is that of `run`'s command, and no failure of ours changes it. */
	int signal;           /* To die of. */
};

void session_init(struct session *session, const struct options *options);

/* Starts the clock of --timeout, and makes `job` ready. All refusals come before the store is touched. */
bool session_open(struct session *session, struct error *error);

/* Starts that clock again, with a new `job.cancel`, after `session_pause`. `status` is the watchdog's. */
bool session_resume(struct session *session, int status, struct error *error);

/* Stops it. False if a signal has come, which is then in `signal`. */
bool session_pause(struct session *session);

/* Prints an error, or a warning under --soft-fail, and returns the status that it calls for. */
int session_complain(const struct session *session, const struct error *error);

/* The same for a failure outside a job, which also gets a report in JSON, as `command`'s. */
int session_fail(struct session *session, enum command command, const struct error *error);

/* The same for a command line that was not understood, in place of `session_open`. */
int session_refuse(struct session *session, const struct error *error);

/* Releases everything and returns the status to exit with, unless there is a signal to die of. */
int session_close(struct session *session, int status);
