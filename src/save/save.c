/*
 * A save sees whether its key is taken, finds the PATHs, and stores them as a plain archive or an incremental
 * cache. It stores nothing if the tree equals its *baseline*: the key itself in an update, and otherwise the
 * cache that was restored, for a job that saves only what has changed.
 */
#include "cachepipe/save/save.h"

#include <unistd.h>

#include "cachepipe/job/suspect.h"
#include "save/existing.h"
#include "save/incremental/incremental.h"
#include "save/origin.h"
#include "save/plain.h"

/*
 * A save starts again if the tree or a pack moved under it, or if it needs larger parts. It has as many
 * attempts again for leaving out secrets.
 */
#define ATTEMPTS 4

/* If the earlier cache cannot be read, the save goes ahead as if there were none. */
static bool open_baseline(struct saving *saving, enum existing existing, struct stored *baseline)
{
	const struct job *job = saving->job;
	struct error ignored;

	if (use_is_due(saving->use))
		return false;
	if (existing == EXISTING_STANDS)
		return stored_open_key(baseline, saving, job->agent->store, job->cache->key, &ignored);
	if (existing != EXISTING_NONE || !saving->request->only_if_changed)
		return false;

	struct origin origin = origin_find(job->agent, &saving->request->restored, &saving->scope->places,
					   &saving->saved_paths.asked);
	bool will_do = origin.key && origin.was_restored && origin_is_in_reach(&origin, job->cache);
	bool is_open = will_do && stored_open_key(baseline, saving, origin.store, origin.key, &ignored);

	free(origin.key);
	return is_open;
}

static bool is_incremental(const struct job *job)
{
	return job->cache->incremental && store_packs(job->agent->store) != NULL;
}

static enum store_result store_anyway(struct saving *saving, struct error *error)
{
	/* What has been written to a pipe cannot be taken back, so its secrets must be known beforehand. */
	if (saving->secrets && store_has(saving->job->agent->store, STORE_PIPE))
		plain_search_for_secrets(saving);
	if (secret_check_has_abandoned(saving->secrets)) {
		secret_check_fail(error);
		return STORE_FAILED;
	}

	/* Since there is to be a save after all, it may as well leave out the units that have expired. */
	if (use_is_sparing(saving->use)) {
		use_stop_sparing(saving->use);
		error_set(error, ERROR_CHANGED, "the tree kept changing while it was being saved");
		return STORE_FAILED;
	}
	return is_incremental(saving->job) ? incremental_save(saving, NULL, error)
					   : plain_save(saving, error);
}

/* An incremental save compares with a manifest as it goes. Every other pair needs a reading of its own. */
static enum store_result store_if_changed(struct saving *saving, struct stored *baseline, struct error *error)
{
	bool is_manifest = stored_archive_is_incremental(&baseline->archive);

	if (is_manifest && is_incremental(saving->job) && !use_is_sparing(saving->use))
		return incremental_save(saving, baseline, error);
	saving->saved->is_unchanged =
		is_manifest ? incremental_is_unchanged(baseline) : plain_is_unchanged(baseline);
	stored_close(baseline);
	return saving->saved->is_unchanged ? STORE_EXISTS : store_anyway(saving, error);
}

static enum store_result store_tree(struct saving *saving, enum existing existing, struct error *error)
{
	struct stored baseline = { 0 };

	if (!open_baseline(saving, existing, &baseline)) {
		stored_close(&baseline);
		return store_anyway(saving, error);
	}

	AUTO_FREE char *key = text_copy(baseline.match.key);
	enum store_result stored = store_if_changed(saving, &baseline, error);

	stored_close(&baseline);
	if (saving->saved->is_unchanged)
		saving->saved->parent_key = text_copy(key);
	return stored;
}

static enum report_result conclude(const struct saving *saving, enum store_result stored)
{
	if (stored == STORE_EXISTS || saving->reservation == RESERVATION_LOST)
		return REPORT_EXISTS;
	if (stored != STORE_OK)
		return REPORT_ERROR;
	saving->report->transferred = true;
	saving->report->signer = saving->job->agent->trust.own;
	suspect_clear(saving->job->agent, saving->job->cache->key);
	return REPORT_SAVED;
}

static enum report_result attempt(struct saving *saving, enum existing existing)
{
	struct error *error = &saving->report->error;
	enum report_result result = REPORT_ERROR;

	if (saving_open(saving, error)) {
		result = saving->saved_paths.count == 0
				 ? REPORT_EMPTY
				 : conclude(saving, store_tree(saving, existing, error));

		/* To start again on a tree that is being deleted would save what is left of it. */
		if (result == REPORT_ERROR && error->kind == ERROR_CHANGED)
			saved_paths_check_unmoved(&saving->saved_paths, error);
	}
	saving_close(saving);
	return result;
}

static bool may_start_again(const struct saving *saving)
{
	const struct job *job = saving->job;
	enum error_kind kind = saving->report->error.kind;
	bool has_written_to_pipe =
		store_has(job->agent->store, STORE_PIPE) && job->progress->archive_bytes > 0;

	return (kind == ERROR_CHANGED || kind == ERROR_REUPLOAD) && !has_written_to_pipe;
}

static enum report_result attempt_until_done(struct saving *saving, enum existing existing)
{
	for (int failed = 0, abandoned = 0; failed < ATTEMPTS && abandoned < ATTEMPTS;) {
		enum report_result result = attempt(saving, existing);

		if (result != REPORT_ERROR || !may_start_again(saving))
			return result;
		if (!secret_check_has_abandoned(saving->secrets)) {
			failed++;
			continue;
		}
		abandoned++;
		saving->saved->holds_secret = !secret_check_start_again(saving->secrets);
		if (saving->saved->holds_secret)
			return REPORT_SKIPPED;
	}
	return REPORT_ERROR;
}

/* A store fetches its credentials for its first request, and a save that overwrites has not made one yet. */
static void fetch_credentials(const struct job *job)
{
	struct store_object object;
	struct error ignored;

	store_stat(job->agent->store, job->cache->key, &object, job->agent->cancel, &ignored);
}

static enum report_result save_in(const struct job *job, const struct save_request *request,
				  const struct scope *scope, struct report *report, struct saved *saved)
{
	enum existing existing = existing_judge(job, request, scope, &report->ledger, &report->error);

	if (existing == EXISTING_UNKNOWN)
		return REPORT_ERROR;
	if (existing == EXISTING_STANDS && !request->update)
		return REPORT_EXISTS;
	if (job->cache->incremental && !is_incremental(job))
		warning(job->agent->warnings,
			"saving a plain archive: an incremental cache needs a store and a key");
	if (request->check_secrets && request->overwrite)
		fetch_credentials(job);

	struct saving saving = {
		.job = job,
		.request = request,
		.scope = scope,
		.report = report,
		.saved = saved,
		.secrets = request->check_secrets ? secret_check_new(job, scope) : NULL,
		.use = use_before_save(job, scope, existing == EXISTING_STANDS || request->only_if_changed,
				       request->use_is_partial),
		.replaces = existing != EXISTING_NONE,
	};

	ledger_tap(&report->ledger, STAGE_FILES);

	enum report_result result = attempt_until_done(&saving, existing);

	saved->withheld_units = secret_check_count(saving.secrets);
	saved->trimmed_units = result == REPORT_SAVED ? use_count_trimmed(saving.use) : 0;
	use_after_save(saving.use, result == REPORT_SAVED);
	secret_check_free(saving.secrets);
	return result;
}

struct saved save(const struct job *job, const struct save_request *request, struct report *report)
{
	struct saved saved = { 0 };
	struct scope scope;

	report_start(report);
	if (scope_find(&scope, job->agent, job->cache, STDOUT_FILENO, &report->error) &&
	    sources_announce(job, &report->error))
		report->result = job->agent->read_only ? REPORT_SKIPPED
						       : save_in(job, request, &scope, report, &saved);
	scope_free(&scope);
	report_end(report);
	return saved;
}

void saved_free(struct saved *saved)
{
	free(saved->parent_key);
	*saved = (struct saved){ 0 };
}
