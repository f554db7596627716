#include "cli/commands/transfer.h"

#include "cachepipe/restore/restore.h"
#include "cachepipe/save/save.h"
#include "cli/commands/auto.h"
#include "cli/output/log.h"
#include "cli/output/outcome.h"
#include "cli/output/progress.h"
#include "cli/output/record.h"
#include "cli/output/results.h"
#include "cli/output/table.h"

static const struct {
	const char *verb;
	void (*run)(const struct job *job, struct report *report);
} jobs[] = {
	[COMMAND_SAVE] = { "Saving", save },
	[COMMAND_RESTORE] = { "Restoring", restore },
	[COMMAND_VERIFY] = { "Verifying", restore_verify },
	[COMMAND_EXPORT] = { "Exporting", restore_export },
};

int transfer_conclude(const struct session *session, enum command command, const char *title,
		      const struct job *job, const struct report *report, const struct summary_totals *io)
{
	const struct options *options = session->options;
	int status = report->result == REPORT_ERROR ? session_complain(session, &report->error) : STATUS_DONE;

	outcome_log(command, title, job, report, io);
	if (options->fail_on_fallback &&
	    (report->result == REPORT_MISS || report->result == REPORT_FALLBACK)) {
		log_error("no exact match for %s (--fail-on-fallback)", title);
		return STATUS_NO_MATCH;
	}
	if (options->fail_on_miss && report->result == REPORT_MISS) {
		log_error("no match for %s (--fail-on-miss)", title);
		return STATUS_NO_MATCH;
	}
	if (command == COMMAND_EXPORT && report->result == REPORT_MISS) {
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

static void run_jobs(struct session *session, enum command command)
{
	struct caches *caches = &session->caches;
	bool is_automatic_restore = session->options->automatic && command == COMMAND_RESTORE;
	struct progress progress;

	progress_start(&progress, jobs[command].verb, caches, session->options);
	session->watchdog.running = caches;
	for (enum cache_turn turn = 0; turn < CACHE_TURN_COUNT; turn++) {
		if (is_automatic_restore)
			auto_prepare_restore(session, turn);
		caches_run(caches, turn, jobs[command].run);
		if (is_automatic_restore)
			auto_finish_restore(session, turn);
	}
	for (size_t i = 0; i < caches->count; i++)
		if (caches->items[i].report.error.kind == ERROR_PARTIAL)
			session->watchdog.status = STATUS_PARTIAL;
	session->watchdog.running = NULL;
	progress_stop(&progress);

	/* Each cache has counted its own requests. */
	summary_take(&session->summary);
}

static int conclude(struct session *session, enum command command, struct cache *cache)
{
	struct report *report = &cache->report;
	bool has_moved = report->transferred && report->result != REPORT_ERROR;
	const char *title = cache->name && session->options->verbosity <= 0 ? cache->name : cache->job.key;

	*(command == COMMAND_SAVE ? &cache->save : &cache->restore) = (struct cache_outcome){
		.was_tried = true,
		.result = report->result,
		.bytes = has_moved ? report->archive_bytes : 0,
		.elapsed = ledger_elapsed(&report->ledger),
	};
	if (cache->name && report->result == REPORT_ERROR)
		error_set(&report->error, report->error.kind, "%s: %s", cache->name, report->error.message);

	int status = transfer_conclude(session, command, title, &cache->job, report, &cache->io);

	if (cache->name)
		auto_explain(session, command, cache);
	return status;
}

int transfer(struct session *session, enum command command)
{
	bool is_automatic_save = session->options->automatic && command == COMMAND_SAVE;
	int status = STATUS_DONE;

	if (is_automatic_save)
		auto_prepare_save(session);
	run_jobs(session, command);
	if (is_automatic_save)
		auto_finish_save(session);
	for (size_t i = 0; i < session->caches.count; i++) {
		struct cache *cache = &session->caches.items[i];

		if (!cache->passed_over)
			status = graver(status, conclude(session, command, cache));
		results_write_report(&session->json, options_commands[command].name, cache);
	}
	if (command == COMMAND_SAVE || session->options->command != COMMAND_RUN)
		table_log(&session->caches);
	if (command != COMMAND_RESTORE)
		return status;
	results_write_outputs(&session->outputs, &session->caches);
	if (session->caches.count == 0 &&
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
