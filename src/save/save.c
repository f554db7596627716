#include "cachepipe/save/save.h"

#include <unistd.h>

#include "cachepipe/job/scope.h"
#include "save/plain.h"

/* A save starts again if the tree moved under it, or if it needs larger parts. */
#define ATTEMPTS 4

static enum report_result pack_and_commit(struct pack *pack, struct error *error)
{
	const struct job *job = pack->job;
	struct report *report = pack->report;
	enum store_result committed = STORE_FAILED;

	pack->upload = upload_open(job->store, job->key, job->overwrite, pack->size_bound,
				   &pack->budget->transfer, pack->cancel, error);
	ledger_tap(&report->ledger, STAGE_NETWORK);
	if (pack->upload && pack_run(pack, error))
		committed = upload_commit(pack->upload, &report->ledger, error);
	upload_close(pack->upload);
	ledger_tap(&report->ledger, STAGE_NETWORK);
	report->transferred = committed == STORE_OK;
	return committed == STORE_OK       ? REPORT_SAVED
	       : committed == STORE_EXISTS ? REPORT_EXISTS
					   : REPORT_ERROR;
}

static bool describe(struct header *header, const struct saved_paths *saved_paths, struct error *error)
{
	for (size_t i = 0; i < saved_paths->count; i++)
		if (!header_add_path(header, saved_paths->items[i].name, saved_paths->items[i].kind))
			return fail_memory(error);
	return true;
}

static enum report_result attempt(const struct job *job, const struct scope *scope, uint64_t *size_bound,
				  struct report *report)
{
	const struct budget budget = budget_for_save(job, report);
	struct error *error = &report->error;
	struct cancel cancel;
	struct saved_paths saved_paths = {
		.excludes = &scope->excludes, .own = &scope->own, .warnings = job->warnings, .cancel = &cancel
	};
	struct header header = { .frame_size = (uint32_t)job->frame_size };
	struct pack pack = { job, &saved_paths, &header, &budget, NULL, &cancel, report, *size_bound };
	enum report_result result = REPORT_ERROR;

	cancel_init(&cancel, job->cancel);
	if (saved_paths_find(&saved_paths, &scope->places, &job->paths, error) &&
	    saved_paths_check_above(&saved_paths, error) && describe(&header, &saved_paths, error)) {
		header.asked = saved_paths.asked;
		header.excludes = scope->exclude_lines;
		ledger_tap(&report->ledger, STAGE_FILES);
		result = saved_paths.count == 0 ? REPORT_EMPTY : pack_and_commit(&pack, error);
		header.asked = header.excludes = (struct strings){ 0 };
	}
	*size_bound = pack.size_bound;
	header_free(&header);
	saved_paths_free(&saved_paths);
	cancel_destroy(&cancel);
	return result;
}

static enum store_result look_for_key(const struct job *job, struct report *report)
{
	struct store_object object = { 0 };

	if (job->overwrite)
		return STORE_MISSING;

	enum store_result found = store_stat(job->store, job->key, &object, job->cancel, &report->error);

	ledger_tap(&report->ledger, STAGE_NETWORK);
	return found;
}

static enum report_result save_in(const struct job *job, const struct scope *scope, struct report *report)
{
	enum store_result found = look_for_key(job, report);
	uint64_t size_bound = 0;

	if (found != STORE_MISSING)
		return found == STORE_OK ? REPORT_EXISTS : REPORT_ERROR;
	for (int attempts = 1;; attempts++) {
		enum report_result result = attempt(job, scope, &size_bound, report);
		bool may_help = report->error.kind == ERROR_CHANGED || report->error.kind == ERROR_REUPLOAD;

		if (result != REPORT_ERROR || !may_help || attempts == ATTEMPTS ||
		    store_has(job->store, STORE_PIPE))
			return result;
	}
}

void save(const struct job *job, struct report *report)
{
	struct scope scope;

	report_start(report);
	if (scope_find(&scope, job, STDOUT_FILENO, &report->error))
		report->result = job->read_only ? REPORT_SKIPPED : save_in(job, &scope, report);
	scope_free(&scope);
	report_end(report);
}
