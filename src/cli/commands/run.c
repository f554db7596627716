#include "cli/commands/run.h"

#include "cachepipe/command/run.h"
#include "cachepipe/restore/restore.h"
#include "cli/commands/transfer.h"
#include "cli/output/log.h"
#include "cli/output/results.h"
#include "cli/process/child.h"

/* Runs the command, while the watchdog is stopped. */
static enum run_ending run_program(struct session *session, enum report_result restored,
				   struct child_end *end)
{
	const struct options *options = session->options;
	struct strings variables = { 0 };
	struct error error, unwatched;

	results_variables(&session->tasks, restored, &variables);
	plan_variables(&session->plan, &variables);

	bool started = child_run(options->program, options->directory, &variables, end, &error);

	strings_free(&variables);
	session->status_is_final = true;
	session->signal = end->signal;
	if (!session_resume(session, end->status, &unwatched)) {
		session_complain(session, &unwatched);
		return RUN_INTERRUPTED;
	}
	if (!started) {
		log_error("%s", error.message);
		return RUN_NOT_STARTED;
	}
	if (end->interrupted)
		return RUN_INTERRUPTED;
	if (end->status == 0)
		return RUN_SUCCEEDED;
	return options->save_on_failure ? RUN_FAILED_BUT_SAVES : RUN_FAILED;
}

static void save_caches(struct session *session, enum run_ending ending)
{
	for (size_t i = 0; i < session->tasks.count; i++) {
		struct task *task = &session->tasks.items[i];
		const char *objection = run_objection(task, ending);

		task->save_request = run_save_request(&session->agent, task, ending);
		task->save.passed_over = objection != NULL;
		if (objection && task->name && ending == RUN_SKIPPED)
			log_detail("Not saving %s: %s", task->name, objection);
		else if (objection && task->name)
			log_info("Not saving %s: %s", task->name, objection);
		else if (objection)
			log_info("Not saving: %s", objection);
	}
	transfer(session, COMMAND_SAVE);
}

static void save_nothing(struct session *session)
{
	const struct outcome skipped = { .command = COMMAND_SAVE,
					 .agent = &session->agent,
					 .cache = &session->cache,
					 .report = &(struct report){ .result = REPORT_SKIPPED } };

	log_info("Not saving: the cache could not be set up");
	results_write_report(&session->json, &skipped);
}

int run_command(struct session *session)
{
	const struct options *options = session->options;
	struct child_end end = { .status = STATUS_FAILED };
	struct error error;
	bool is_set_up = session_open(session, &error);
	int status = is_set_up ? transfer(session, COMMAND_RESTORE)
			       : session_fail(session, COMMAND_RESTORE, &error);
	enum report_result restored = is_set_up ? tasks_result(&session->tasks) : REPORT_ERROR;

	if (status != STATUS_DONE)
		return status;
	if (is_set_up && options->skip_on_hit && tasks_prove_work_done(&session->tasks)) {
		log_info("Not running %s: the hit was exact (--skip-on-hit)", options->program[0]);
		save_caches(session, RUN_SKIPPED);
		return STATUS_DONE;
	}
	address_hang_up(&session->agent);
	restore_make_directory(options->directory);
	if (!session_pause(session))
		return STATUS_DONE;

	enum run_ending ending = run_program(session, restored, &end);

	if (is_set_up)
		save_caches(session, ending);
	else
		save_nothing(session);
	return end.status;
}
