#include "save/existing.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/fs/read/walk.h"
#include "cachepipe/job/path_lists.h"
#include "cachepipe/job/suspect.h"
#include "cachepipe/restore/inspect.h"
#include "cachepipe/restore/restore.h"
#include "save/origin.h"
#include "save/saving.h"

/* What the end of the stored object shows. */
enum ending {
	ENDING_UNSEEN, /* The server sends no ranges, or the index is longer than what was fetched. */
	ENDING_BROKEN, /* There is no footer: the archive was cut, or is another tool's. */
	ENDING_PLAIN,
	ENDING_MANIFEST,
};

struct judge {
	const struct job *job;
	const struct save_request *request;
	const struct scope *scope;
	struct ledger *ledger;
	const struct job *reader; /* A quiet job that reads the key, and no fallback. */

	enum ending ending;
	struct index index; /* With ENDING_PLAIN and ENDING_MANIFEST. */

	struct saved_paths paths;
	bool has_paths; /* False if the PATHs cannot be found, which only a save that goes ahead reports. */
};

static enum ending read_ending(uint64_t size, const struct buffer *tail, struct index *index)
{
	const struct attachment tree = { .tag = MANIFEST_TAG };
	struct error ignored;

	if (size > 0 && tail->size == 0)
		return ENDING_UNSEEN;
	if (size == 0 || !index_read_tail(tail, size, index, &ignored))
		return ENDING_BROKEN;
	if (index->records.count == 0)
		return ENDING_UNSEEN;
	for (size_t i = 0; i < index->attachments.count; i++)
		if (attachment_owns(&tree, &index->attachments.items[i]))
			return ENDING_MANIFEST;
	return ENDING_PLAIN;
}

static bool tree_was_restored_from_key(const struct judge *judge)
{
	const struct job *job = judge->job;
	struct origin origin = origin_find(job->agent, &judge->request->restored, &judge->scope->places,
					   &judge->paths.asked);
	bool was_restored = origin.key && origin.was_restored && origin.store == job->agent->store &&
			    strcmp(origin.key, job->cache->key) == 0;

	free(origin.key);
	return was_restored;
}

/*
 * Where signatures are asked for, others are expected to write to the store, so a cache is checked in full.
 * An update reads a plain archive, a manifest and the packs' tables for itself, but not the packs' frames.
 */
static bool needs_verifying(const struct judge *judge)
{
	const struct job *job = judge->job;

	if (judge->request->restored.own_key_is_bad ||
	    suspect_is_noted(job->agent, job->agent->store, job->cache->key))
		return true;
	if (!judge->request->update)
		return judge->ending == ENDING_BROKEN || trust_is_required(&job->agent->trust);

	bool may_have_packs = judge->ending == ENDING_MANIFEST || judge->ending == ENDING_UNSEEN;

	return may_have_packs && trust_is_required(&job->agent->trust) && !tree_was_restored_from_key(judge);
}

static bool holds_other_paths(const struct judge *judge)
{
	const struct stats_rows *held = &judge->index.stats.paths;

	for (size_t i = 0; i < held->count && held->count == judge->paths.count; i++)
		if (strcmp(held->items[i].name, judge->paths.items[i].name) != 0)
			return true;
	return held->count != judge->paths.count;
}

static bool needs_inspecting(const struct judge *judge)
{
	if (judge->request->update)
		return false;
	if (judge->ending != ENDING_PLAIN)
		return judge->ending == ENDING_MANIFEST;
	return stats_has_no_files(&judge->index.stats) || (judge->has_paths && holds_other_paths(judge));
}

/* The walk stops at the first entry that is not a directory. */
static bool tree_has_files(const struct judge *judge)
{
	struct error error;
	struct walk *walk = judge->has_paths ? walk_new(&judge->paths) : NULL;
	bool goes_on = walk != NULL, is_file = false;
	struct node node;

	while (goes_on && cancel_check(judge->job->agent->cancel, &error) && walk_next(walk, &node, &error)) {
		/* The walk examines only directories. */
		is_file = node.entry.name && !node.examined;
		goes_on = node.entry.name && !is_file;
		read_free_node(&node);
	}
	walk_free(walk);
	return is_file;
}

/*
 * Tells from the report of a reading whether the cache is gone or at fault, and charges its time to the save.
 * A cache that could not be read for another reason, such as a refusal or an outage, keeps its key.
 */
static bool has_failed(const struct judge *judge, const struct report *report, const struct restored *found)
{
	const struct job *job = judge->job;

	for (size_t stage = 0; stage < COUNT_OF(report->ledger.spent); stage++)
		judge->ledger->spent[stage] += report->ledger.spent[stage];
	judge->ledger->until += ledger_elapsed(&report->ledger);

	/*
	 * The fallback stores are searched since packs may lie there, but their caches say nothing of ours.
	 */
	if (report->result == REPORT_MISS ||
	    (found->matched_store && found->matched_store != job->agent->store))
		return true;
	if (report->result != REPORT_ERROR)
		return false;

	bool is_at_fault = trust_rejects(&job->agent->trust, &report->error);

	warning(job->agent->warnings, "%s what %s holds: %s", is_at_fault ? "replacing" : "cannot check",
		job->cache->key, report->error.message);
	return is_at_fault;
}

static bool fails_inspection(const struct judge *judge)
{
	const struct job *job = judge->job;
	struct inspection inspection;
	struct report report;
	const char *fault = NULL;
	CLEANUP(restored_free)
	struct restored found = inspect(judge->reader, &(struct restore_request){ 0 },
					&(struct inspect_listener){ 0 }, &inspection, &report);
	bool failed = has_failed(judge, &report, &found);
	bool was_read = !failed && report.result == REPORT_HIT;

	if (!failed && inspection.lost_packs > 0)
		fault = "a pack of it is missing or cut short";
	else if (was_read && report.has_no_files && tree_has_files(judge))
		fault = "it has no files";
	else if (was_read && judge->has_paths &&
		 !path_lists_are_equal(&inspection.asked_names, &judge->paths.asked))
		path_lists_warn(job, &inspection.asked_names);
	if (fault)
		warning(job->agent->warnings, "replacing what %s holds: %s", job->cache->key, fault);
	inspect_free(&inspection);
	return failed || fault;
}

static bool is_useless(const struct judge *judge)
{
	struct report report;

	if (!needs_verifying(judge))
		return needs_inspecting(judge) && fails_inspection(judge);

	CLEANUP(restored_free)
	struct restored found = restore_verify(judge->reader, &(struct restore_request){ 0 }, &report);
	bool failed = has_failed(judge, &report, &found);
	bool is_sound = !failed && report.result == REPORT_HIT;

	/* Another tool's archive has no index to inspect. */
	bool goes_on = is_sound && !found.foreign && !judge->request->update;

	if (is_sound)
		suspect_clear(judge->job->agent, judge->job->cache->key);
	return failed || (goes_on && fails_inspection(judge));
}

static enum existing judge_object(struct judge *judge, uint64_t size, const struct buffer *tail)
{
	const struct job *job = judge->job;
	struct error ignored;

	judge->ending = read_ending(size, tail, &judge->index);
	judge->paths = saving_path_rules(job->cache, judge->request, judge->scope, NULL, job->agent->cancel);
	judge->has_paths =
		saved_paths_find_settled(&judge->paths, &judge->scope->places, &job->cache->paths, &ignored);
	ledger_tap(judge->ledger, STAGE_FILES);

	enum existing existing = is_useless(judge) ? EXISTING_YIELDS : EXISTING_STANDS;

	saved_paths_free(&judge->paths);
	index_free(&judge->index);
	return existing;
}

enum existing existing_judge(const struct job *job, const struct save_request *request,
			     const struct scope *scope, struct ledger *ledger, struct error *error)
{
	const struct agent quiet = agent_quiet(job->agent);
	const struct cache key_only = { .key = job->cache->key };
	const struct job reader = { &quiet, &key_only, job->at_once, job->progress };
	struct judge judge = {
		.job = job, .request = request, .reader = &reader, .scope = scope, .ledger = ledger
	};
	struct store_object object;
	struct buffer tail = { 0 };
	struct error failure;

	if (request->overwrite)
		return EXISTING_YIELDS;

	enum store_result found = store_stat_tail(job->agent->store, job->cache->key, &object,
						  INDEX_USUAL_TAIL, &tail, job->agent->cancel, &failure);

	ledger_tap(ledger, STAGE_NETWORK);

	enum existing existing = found == STORE_OK ? judge_object(&judge, object.size, &tail) : EXISTING_NONE;

	buffer_free(&tail);

	/* A bucket that may not be listed refuses to say that a key is missing. The upload will tell. */
	if (found != STORE_FAILED || failure.kind == ERROR_DENIED)
		return existing;
	*error = failure;
	return EXISTING_UNKNOWN;
}
