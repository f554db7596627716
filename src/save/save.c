#include "cachepipe/save/save.h"

#include <unistd.h>

#include "save/existing.h"
#include "save/plain.h"

/* A save starts again if the tree moved under it, or if it needs larger parts. */
#define ATTEMPTS 4

static enum report_result store_tree(struct saving *saving, struct error *error)
{
	if (saving->saved_paths.count == 0)
		return REPORT_EMPTY;

	enum store_result stored = plain_save(saving, error);

	saving->report->transferred = stored == STORE_OK;
	if (stored != STORE_OK)
		return stored == STORE_EXISTS ? REPORT_EXISTS : REPORT_ERROR;
	saving->report->signer = saving->job->trust.own;
	return REPORT_SAVED;
}

static enum report_result attempt(const struct job *job, const struct scope *scope, enum existing existing,
				  uint64_t *size_bound, struct report *report)
{
	enum report_result result = REPORT_ERROR;
	struct saving saving;

	if (saving_open(&saving, job, scope, report, &report->error)) {
		saving.replaces = existing != EXISTING_NONE;
		saving.size_bound = *size_bound;
		result = store_tree(&saving, &report->error);
		*size_bound = saving.size_bound;
	}
	saving_close(&saving);
	return result;
}

static enum report_result save_in(const struct job *job, const struct scope *scope, struct report *report)
{
	enum existing existing = existing_judge(job, report);
	uint64_t size_bound = 0;

	if (existing == EXISTING_UNKNOWN)
		return REPORT_ERROR;
	if (existing == EXISTING_STANDS)
		return REPORT_EXISTS;
	for (int attempts = 1;; attempts++) {
		enum report_result result = attempt(job, scope, existing, &size_bound, report);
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
