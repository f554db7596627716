#include "cli/commands/transfer.h"

#include "cachepipe/restore/restore.h"
#include "cachepipe/save/save.h"
#include "cli/output/log.h"
#include "cli/output/outcome.h"
#include "cli/output/progress.h"
#include "cli/output/record.h"

static const struct {
	const char *verb;
	void (*run)(const struct job *job, struct report *report);
} jobs[] = {
	[COMMAND_SAVE] = { "Saving", save },
	[COMMAND_RESTORE] = { "Restoring", restore },
	[COMMAND_VERIFY] = { "Verifying", restore_verify },
};

/* As in actions/cache, `cache-hit` is empty when nothing matched. No key can hold a line break. */
static void write_outputs(FILE *file, const char *key, const struct report *report)
{
	bool matched = report->result == REPORT_HIT || report->result == REPORT_FALLBACK;
	const char *hit = report->result == REPORT_HIT ? "true" : "false";

	fprintf(file, "cache-hit=%s\ncache-primary-key=%s\ncache-matched-key=%s\n", matched ? hit : "", key,
		matched ? report->matched_key : "");
	fflush(file);
}

int transfer_conclude(const struct session *session, enum command command, const struct report *report,
		      const struct summary_totals *io)
{
	const struct options *options = session->options;
	int status = report->result == REPORT_ERROR ? session_complain(session, &report->error) : STATUS_DONE;

	outcome_log(command, &session->job, report, io);
	if (options->fail_on_fallback &&
	    (report->result == REPORT_MISS || report->result == REPORT_FALLBACK)) {
		log_error("no exact match for %s (--fail-on-fallback)", session->job.key);
		return STATUS_NO_MATCH;
	}
	if (options->fail_on_miss && report->result == REPORT_MISS) {
		log_error("no match for %s (--fail-on-miss)", session->job.key);
		return STATUS_NO_MATCH;
	}
	return status;
}

int transfer(struct session *session, enum command command, struct report *report)
{
	struct progress progress;

	session->watchdog.patient = true;
	progress_start(&progress, jobs[command].verb, &session->progress, session->options);
	jobs[command].run(&session->job, report);
	session->watchdog.patient = report->result == REPORT_ERROR && report->error.kind == ERROR_PARTIAL;
	progress_stop(&progress);

	struct summary_totals io = summary_take(&session->summary);
	int status = transfer_conclude(session, command, report, &io);

	if (session->json.file)
		output_json(&session->json,
			    record_report(options_commands[command].name, session->job.key, report, &io));
	if (session->outputs.file && command == COMMAND_RESTORE)
		write_outputs(session->outputs.file, session->job.key, report);
	return status;
}

int transfer_command(struct session *session)
{
	struct report report;
	int status = transfer(session, session->options->command, &report);

	report_free(&report);
	return status;
}
