/*
 * A save: see whether the key is taken, find the PATHs, and store them as a plain archive or an incremental
 * cache; unless the tree is as a *baseline* has it, which is the key itself for an update.
 */
#include "cachepipe/save/save.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/job/suspect.h"
#include "save/existing.h"
#include "save/incremental/incremental.h"
#include "save/origin.h"
#include "save/plain.h"

/* A save starts again if the tree or a pack moved under it, or if it needs larger parts. */
#define ATTEMPTS 4

/* If the earlier cache cannot be read, the save goes ahead as if there were none. */
static bool open_baseline(struct saving *saving, enum existing existing, struct stored *baseline)
{
	const struct job *job = saving->job;
	struct error ignored;

	if (existing == EXISTING_STANDS)
		return stored_open_key(baseline, saving, job->store, job->key, &ignored);
	if (existing != EXISTING_NONE || !job->only_if_changed)
		return false;

	struct origin origin = origin_find(job, &saving->scope->places, &saving->saved_paths.asked);
	bool will_do = origin.key && origin.was_restored && origin_is_in_reach(&origin, job);
	bool is_open = will_do && stored_open_key(baseline, saving, origin.store, origin.key, &ignored);

	free(origin.key);
	return is_open;
}

static bool is_incremental(const struct job *job)
{
	return job->incremental && store_packs(job->store) != NULL;
}

/* An incremental save compares with a manifest as it goes. Every other pair needs a reading of its own. */
static enum store_result store_if_changed(struct saving *saving, struct stored *baseline, struct error *error)
{
	bool is_manifest = stored_is_manifest(baseline);

	if (is_manifest && is_incremental(saving->job))
		return incremental_save(saving, baseline, error);
	saving->report->is_unchanged =
		is_manifest ? incremental_is_unchanged(baseline) : plain_is_unchanged(baseline);
	stored_close(baseline);
	if (saving->report->is_unchanged)
		return STORE_EXISTS;
	return is_incremental(saving->job) ? incremental_save(saving, NULL, error)
					   : plain_save(saving, error);
}

static enum store_result store_tree(struct saving *saving, enum existing existing, struct error *error)
{
	struct stored baseline = { 0 };

	if (!open_baseline(saving, existing, &baseline)) {
		stored_close(&baseline);
		return is_incremental(saving->job) ? incremental_save(saving, NULL, error)
						   : plain_save(saving, error);
	}

	char *key = strdup(baseline.match.key);
	enum store_result stored = store_if_changed(saving, &baseline, error);

	stored_close(&baseline);
	if (saving->report->is_unchanged)
		saving->report->parent_key = key;
	else
		free(key);
	return stored;
}

static enum report_result conclude(const struct job *job, enum store_result stored, struct report *report)
{
	report->transferred = stored == STORE_OK;
	if (stored != STORE_OK)
		return stored == STORE_EXISTS ? REPORT_EXISTS : REPORT_ERROR;
	report->signer = job->trust.own;
	suspect_clear(job);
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
		result = saving.saved_paths.count == 0
				 ? REPORT_EMPTY
				 : conclude(job, store_tree(&saving, existing, &report->error), report);
		*size_bound = saving.size_bound;
		if (saving.reservation == RESERVATION_LOST)
			result = REPORT_EXISTS;

		/* To start again on a tree that is being deleted would save what is left of it. */
		if (result == REPORT_ERROR && report->error.kind == ERROR_CHANGED)
			saved_paths_check_unmoved(&saving.saved_paths, &report->error);
	}
	saving_close(&saving);
	return result;
}

static enum report_result save_in(const struct job *job, const struct scope *scope, struct report *report)
{
	enum existing existing = existing_judge(job, scope, &report->ledger, &report->error);
	uint64_t size_bound = 0;

	if (existing == EXISTING_UNKNOWN)
		return REPORT_ERROR;
	if (existing == EXISTING_STANDS && !job->update)
		return REPORT_EXISTS;
	if (job->incremental && !is_incremental(job))
		warning(job->warnings,
			"saving a plain archive: an incremental cache needs a store and a key");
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
	if (scope_find(&scope, job, STDOUT_FILENO, &report->error) && sources_announce(job, &report->error))
		report->result = job->read_only ? REPORT_SKIPPED : save_in(job, &scope, report);
	scope_free(&scope);
	report_end(report);
}
