#include "cli/commands/transfer.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/command/task.h"
#include "cli/commands/auto.h"
#include "cli/output/log.h"
#include "cli/output/progress.h"
#include "cli/output/results.h"

static const struct {
	const char *verb;
	enum task_action action;
} transfers[] = {
	[COMMAND_SAVE] = { "Saving", TASK_SAVE },
	[COMMAND_RESTORE] = { "Restoring", TASK_RESTORE },
	[COMMAND_VERIFY] = { "Verifying", TASK_VERIFY },
	[COMMAND_EXPORT] = { "Exporting", TASK_EXPORT },
};

int transfer_conclude(const struct session *session, const struct outcome *outcome)
{
	const struct options *options = session->options;
	const struct report *report = outcome->report;
	const char *title = outcome_title(outcome);
	int status = report->result == REPORT_ERROR ? session_complain(session, &report->error) : STATUS_DONE;

	outcome_log(outcome);
	if (options->fail_on_fallback &&
	    (report->result == REPORT_MISS || report->result == REPORT_FALLBACK)) {
		log_error("no exact match for %s (--fail-on-fallback)", title);
		return STATUS_NO_MATCH;
	}
	if (options->fail_on_miss && report->result == REPORT_MISS) {
		log_error("no match for %s (--fail-on-miss)", title);
		return STATUS_NO_MATCH;
	}
	if (outcome->command == COMMAND_EXPORT && report->result == REPORT_MISS) {
		log_error("no match for %s, so nothing was exported", title);
		return STATUS_NO_MATCH;
	}
	return status;
}

static int graver(int status, int other)
{
	static const int ranks[] = { [STATUS_DONE] = 0,
				     [STATUS_NO_MATCH] = 1,
				     [STATUS_FAILED] = 2,
				     [STATUS_USAGE] = 3,
				     [STATUS_PARTIAL] = 4 };

	return ranks[other] > ranks[status] ? other : status;
}

static void run_tasks(struct session *session, enum command command)
{
	struct tasks *tasks = &session->tasks;
	enum task_action action = transfers[command].action;
	bool is_automatic_restore = session->options->automatic && command == COMMAND_RESTORE;
	struct progress progress;

	progress_start(&progress, transfers[command].verb, tasks, session->options);
	session->watchdog.running = tasks;
	for (enum task_turn turn = 0; turn < TASK_TURN_COUNT; turn++) {
		if (is_automatic_restore)
			auto_prepare_restore(session, turn);
		tasks_run(tasks, &session->agent, action, turn);
		if (is_automatic_restore)
			auto_finish_restore(session, turn);
	}
	for (size_t i = 0; i < tasks->count; i++)
		if (task_phase(&tasks->items[i], action)->report.error.kind == ERROR_PARTIAL)
			session->watchdog.status = STATUS_PARTIAL;
	session->watchdog.running = NULL;
	progress_stop(&progress);

	/* Each task has counted its own requests, so the session's count starts again. */
	summary_take(&session->summary);
}

/* The outcome borrows from the task. That of a task which was passed over is "skipped". */
static struct outcome outcome_of(const struct session *session, enum command command, struct task *task)
{
	static const struct report skipped = { .result = REPORT_SKIPPED };
	const struct task_phase *phase = task_phase(task, transfers[command].action);
	struct outcome outcome = {
		.command = command,
		.agent = &session->agent,
		.cache = &task->cache,
		.name = task->name,
		.hides_keys = task->name && session->options->verbosity <= 0,
		.at_once = phase->at_once,
		.report = phase->passed_over ? &skipped : &phase->report,
		.io = phase->io,
	};

	if (command == COMMAND_SAVE)
		outcome.saved = task->saved;
	else
		outcome.restored = task->restored;
	return outcome;
}

/* Tells people and scripts what became of one task, and returns the status that it calls for. */
static int conclude(struct session *session, enum command command, struct task *task)
{
	struct task_phase *phase = task_phase(task, transfers[command].action);
	struct error *error = &phase->report.error;
	const struct outcome outcome = outcome_of(session, command, task);
	int status = STATUS_DONE;

	if (phase->has_run) {
		if (task->name && phase->report.result == REPORT_ERROR)
			error_set(error, error->kind, "%s: %s", task->name, error->message);
		status = transfer_conclude(session, &outcome);
		if (task->name)
			auto_explain(session, command, task);
	}
	results_write_report(&session->json, &outcome);
	return status;
}

static uint64_t bytes_moved(const struct report *report)
{
	return report->transferred && report->result != REPORT_ERROR ? report->archive_bytes : 0;
}

/* Logs a row for each cache: what became of it, the bytes that were moved, and the time. */
static void log_table(const struct tasks *tasks)
{
	static const char *const words[] = {
		[REPORT_ERROR] = "failed", [REPORT_HIT] = "hit",           [REPORT_FALLBACK] = "fallback",
		[REPORT_MISS] = "miss",    [REPORT_SAVED] = "saved",       [REPORT_EXISTS] = "not saved",
		[REPORT_EMPTY] = "empty",  [REPORT_SKIPPED] = "not saved",
	};
	int width = (int)strlen("Cache");

	if (tasks->count < 2)
		return;
	for (size_t i = 0; i < tasks->count; i++)
		if ((int)strlen(tasks->items[i].name) > width)
			width = (int)strlen(tasks->items[i].name);
	log_info("  %-*s  %-19s  %11s  %11s  %7s", width, "Cache", "Result", "Downloaded", "Uploaded",
		 "Time");
	for (size_t i = 0; i < tasks->count; i++) {
		const struct task *task = &tasks->items[i];
		const struct report *restore = &task->restore.report, *save = &task->save.report;
		AUTO_FREE char *result =
			text_printf("%s%s%s", task->restore.has_run ? words[restore->result] : "",
				    task->restore.has_run && task->save.has_run ? ", " : "",
				    task->save.has_run ? words[save->result] : "");

		log_info("  %-*s  %-19s  %11s  %11s  %6.2fs", width, task->name,
			 *result ? result : "passed over", units_size(bytes_moved(restore)).text,
			 units_size(bytes_moved(save)).text,
			 (double)(ledger_elapsed(&restore->ledger) + ledger_elapsed(&save->ledger)) /
				 (double)SECOND);
	}
}

int transfer(struct session *session, enum command command)
{
	bool is_automatic_save = session->options->automatic && command == COMMAND_SAVE;
	int status = STATUS_DONE;

	if (is_automatic_save)
		auto_prepare_save(session);
	run_tasks(session, command);
	if (is_automatic_save)
		auto_finish_save(session);
	for (size_t i = 0; i < session->tasks.count; i++)
		status = graver(status, conclude(session, command, &session->tasks.items[i]));
	if (command == COMMAND_SAVE || session->options->command != COMMAND_RUN)
		log_table(&session->tasks);
	if (command != COMMAND_RESTORE)
		return status;
	results_write_outputs(&session->outputs, &session->tasks);
	if (session->tasks.count == 0 &&
	    (session->options->fail_on_miss || session->options->fail_on_fallback)) {
		log_error("no match, since there is no cache to restore");
		return STATUS_NO_MATCH;
	}
	return status;
}

int transfer_command(struct session *session)
{
	return transfer(session, session->options->command);
}
