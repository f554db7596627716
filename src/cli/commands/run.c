#include "cli/commands/run.h"

#include "cachepipe/restore/restore.h"
#include "cli/commands/transfer.h"
#include "cli/output/log.h"
#include "cli/output/outcome.h"
#include "cli/output/record.h"
#include "cli/process/child.h"

struct run {
	struct session *session;
	bool has_job; /* The key and the store are known, so a save can be tried. */
	enum report_result restored;
};

static int restore_step(struct run *run)
{
	struct session *session = run->session;
	struct report report;
	struct error error;

	run->has_job = session_open(session, &error);
	if (!run->has_job)
		return session_fail(session, COMMAND_RESTORE, &error);

	int status = transfer(session, COMMAND_RESTORE, &report);
	bool corrupt = report.result == REPORT_ERROR && report.error.kind == ERROR_CORRUPT;

	/* Otherwise the save would find the key taken, and every later run would meet the same entry. */
	if ((corrupt || report.short_of_path) && outcome_matched_own_key(&session->job, &report))
		session->job.overwrite = true;
	run->restored = report.result;
	report_free(&report);
	return status;
}

/* Why no save follows the command, or NULL. */
static const char *objection(const struct run *run, bool started, const struct child_end *end)
{
	if (run->restored == REPORT_HIT)
		return "the hit was exact";
	if (!run->has_job)
		return "the cache could not be set up";
	if (!started)
		return "the command did not start";
	if (end->interrupted)
		return "the command was interrupted";
	if (end->status != 0 && !run->session->options->save_on_failure)
		return "the command failed (--save-on-failure saves even so)";
	return NULL;
}

static void skip_save(struct session *session, const char *reason)
{
	struct report report = { .result = REPORT_SKIPPED };

	log_info("Not saving: %s", reason);
	if (session->json.file)
		output_json(&session->json,
			    record_report("save", session->job.key, &report, &(struct summary_totals){ 0 }));
}

static void save_step(struct session *session, int status)
{
	struct report report;
	struct error error;

	if (!session_resume(session, status, &error)) {
		session_fail(session, COMMAND_SAVE, &error);
		return;
	}
	transfer(session, COMMAND_SAVE, &report);
	report_free(&report);
}

int run_command(struct session *session)
{
	const struct options *options = session->options;
	struct run run = { .session = session, .restored = REPORT_ERROR };
	int status = restore_step(&run);
	struct child_end end;
	struct error error;

	if (!session_pause(session) || status != STATUS_DONE)
		return status;
	if (run.restored == REPORT_HIT && options->skip_on_hit) {
		log_info("Not running %s: the hit was exact (--skip-on-hit)", options->program[0]);
		skip_save(session, "the hit was exact");
		return STATUS_DONE;
	}
	address_hang_up(&session->job);
	restore_make_directory(options->directory);

	bool started =
		child_run(options->program, options->directory, record_result(run.restored), &end, &error);
	const char *reason = objection(&run, started, &end);

	if (!started)
		log_error("%s", error.message);
	if (reason)
		skip_save(session, reason);
	else
		save_step(session, end.status);
	session->status_is_final = true;
	session->signal = end.signal;
	return end.status;
}
