/*
 *	store ─▶ connections ─▶ source ─▶ workers ─▶ sink
 *
 * Each command chooses a sink. search.c finds a match, and picks the source that suits it.
 */
#include "cachepipe/restore/restore.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/read/saved_path.h"
#include "cachepipe/fs/write/add.h"
#include "cachepipe/store/marks.h"
#include "restore/search.h"
#include "restore/sink/tree.h"
#include "restore/sink/verifier.h"

/*
 * Fails the restore if an earlier one has left a PATH half merged. The job would otherwise build on that
 * tree, as it does after an ordinary miss or failure.
 */
static void check_left_behind(const struct job *job, struct report *report)
{
	struct error *error = &report->error, found;
	bool failed = report->result == REPORT_ERROR;
	bool stops_the_job = failed && (error->kind == ERROR_PARTIAL || error->kind == ERROR_USAGE);

	if (stops_the_job || selection_check_markers(job, &found))
		return;
	if (found.kind == ERROR_PARTIAL && failed)
		error_set(error, ERROR_PARTIAL, "%s; and %s", error->message, found.message);
	else if (found.kind == ERROR_PARTIAL && !report->transferred)
		error_set(error, ERROR_PARTIAL, "nothing was restored, and %s", found.message);
	else if (!failed)
		*error = found;
	report->result = REPORT_ERROR;
}

/* A fallback store is never written to. */
static void mark_as_used(const struct agent *agent, const struct restored *restored)
{
	bool may_write = !agent->read_only && restored->matched_store == agent->store;
	struct error error;

	if (may_write && !marks_renew(agent->store, restored->matched_key, agent->cancel, &error))
		warning(agent->warnings, "%s is not marked as used: %s", restored->matched_key,
			error.message);
}

/* This step comes last, since clearing the staging away changes the times of directories. */
static void settle_sources(const struct job *job, const struct tree_sink *tree, struct report *report,
			   struct report_sources *sources)
{
	struct error error;
	bool ok = report->transferred ? sources_times_settle(tree->times, tree->is_exact, sources, &error)
				      : sources_after_miss(job, &error);

	sources_times_close(tree->times);
	ledger_tap(&report->ledger, STAGE_FILES);
	if (!ok && (report->result != REPORT_ERROR || error.kind == ERROR_PARTIAL)) {
		report->result = REPORT_ERROR;
		report->error = error;
	}
}

static bool is_match(const struct report *report)
{
	return report->result == REPORT_HIT || report->result == REPORT_FALLBACK;
}

/* Finds the match that a restore would take, and changes nothing. */
static struct restored look_up(const struct job *job, const struct restore_request *request,
			       struct report *report)
{
	struct restore_request lookup = *request;
	struct tree_sink tree = tree_sink();

	lookup.lookup_only = true;
	return search(job, &lookup, SEARCH_TO_USE, &tree.sink, report);
}

static struct restored find_and_publish(const struct job *job, const struct restore_request *request,
					struct tree_sink *tree, struct report *report)
{
	struct restored restored;

	/* A cache that is one unit has nothing to add to PATHs that hold some of it already. */
	if (request->keep_existing && job->cache->is_one_unit &&
	    restore_paths_hold_files(job->agent, job->cache)) {
		restored = look_up(job, request, report);
		restored.kept_existing = is_match(report);
		report->archive_bytes = 0;
		return restored;
	}
	restored = search(job, request, SEARCH_TO_USE, &tree->sink, report);
	restored.kept_existing = tree->kept_existing;
	restored.short_of_path = tree->short_of_path;
	if (tree->added_nothing)
		report->transferred = false;
	if (tree->short_of_path && report->result != REPORT_ERROR)
		report->result = REPORT_FALLBACK;
	return restored;
}

static enum restored_origin origin_of(const struct report *report, const struct restored *restored)
{
	if (report->transferred)
		return is_match(report) ? RESTORED_MATCH : RESTORED_NOTHING;
	return restored->kept_existing ? RESTORED_UNKNOWN : RESTORED_NOTHING;
}

static struct restored restore_tree(const struct job *job, const struct restore_request *request,
				    struct report *report)
{
	struct tree_sink tree = tree_sink();
	struct restored restored = { 0 };
	struct use *use = use_before_restore(job);

	ledger_tap(&report->ledger, STAGE_FILES);
	if (sources_announce(job, &report->error))
		restored = find_and_publish(job, request, &tree, report);

	/* A restore that only adds does not put right what another has left half done. */
	if (!report->transferred || request->keep_existing)
		check_left_behind(job, report);
	use_after_restore(use, &tree.use_record);
	buffer_free(&tree.use_record);
	settle_sources(job, &tree, report, &restored.sources);
	restored.origin = origin_of(report, &restored);
	return restored;
}

struct restored restore(const struct job *job, const struct restore_request *request, struct report *report)
{
	report_start(report);

	struct restored restored =
		request->lookup_only ? look_up(job, request, report) : restore_tree(job, request, report);

	report_end(report);
	if (report->transferred && request->mark_used)
		mark_as_used(job->agent, &restored);
	return restored;
}

struct restored restore_verify(const struct job *job, const struct restore_request *request,
			       struct report *report)
{
	struct verifier verifier = verifier_sink();

	report_start(report);

	struct restored restored = search(job, request, SEARCH_TO_JUDGE, &verifier.sink, report);

	report_end(report);
	return restored;
}

void restored_free(struct restored *restored)
{
	free(restored->matched_key);
	strings_free(&restored->tried);
	*restored = (struct restored){ 0 };
}

bool restore_paths_hold_files(const struct agent *agent, const struct cache *cache)
{
	struct scope scope;
	struct saved_paths found = { .excludes = &scope.excludes,
				     .own = &scope.own,
				     .may_be_missing = true,
				     .no_follow = cache->no_follow,
				     .cancel = agent->cancel };
	struct error ignored;
	bool is_known = scope_find(&scope, agent, cache, STDIN_FILENO, &ignored) &&
			saved_paths_find(&found, &scope.places, &cache->paths, &ignored);
	bool holds_files = !is_known;
	struct table swept = { 0 };

	for (size_t i = 0; !holds_files && i < found.count; i++) {
		const struct saved_path *path = &found.items[i];

		/* Sweeping takes back what a killed restore had begun to add. */
		stage_dir_sweep_upwards(path->path, &swept);
		holds_files = add_finds_files(path->name, path->path, &scope.excludes, &scope.own);
	}
	table_free(&swept);
	saved_paths_free(&found);
	scope_free(&scope);
	return holds_files;
}

void restore_make_directory(const char *directory)
{
	struct places places;
	struct error ignored;

	if (places_find(&places, directory, &ignored))
		io_close(directory_make(AT_FDCWD, places.work.resolved));
	places_free(&places);
}
