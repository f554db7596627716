/*
 *	store ─▶ connections ─▶ source ─▶ workers ─▶ sink
 *
 * A command chooses the sink. Which source feeds it depends on what the search finds; see search.h
 * and attempt.h.
 */
#include "cachepipe/restore/restore.h"

#include <fcntl.h>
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
 * To go on as after a plain miss or failure would build on a tree that an earlier restore left half merged.
 */
static void check_left_behind(const struct job *job, struct report *report)
{
	struct error *error = &report->error, found;
	bool failed = report->result == REPORT_ERROR;
	bool stops_the_job = failed && (error->kind == ERROR_PARTIAL || error->kind == ERROR_USAGE);

	if (job->lookup_only || stops_the_job || selection_check_markers(job, &found))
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
static void mark_as_used(const struct job *job, const struct report *report)
{
	bool may_write = !job->read_only && report->matched_store == job->store;
	struct error error;

	if (!job->mark_used || !may_write ||
	    marks_renew(job->store, report->matched_key, job->cancel, &error))
		return;
	warning(job->warnings, "%s is not marked as used: %s", report->matched_key, error.message);
}

/* This step comes last, since clearing the staging away changes the times of directories. */
static void settle_sources(const struct job *job, const struct tree_sink *tree, struct report *report)
{
	struct error error;
	bool ok = report->transferred
			  ? sources_times_settle(tree->times, tree->is_exact, &report->sources, &error)
			  : sources_after_miss(job, &error);

	sources_times_close(tree->times);
	ledger_tap(&report->ledger, STAGE_FILES);
	if (!ok && (report->result != REPORT_ERROR || error.kind == ERROR_PARTIAL)) {
		report->result = REPORT_ERROR;
		report->error = error;
	}
}

/* A cache that is one unit is only looked up if the job has some of it already. */
static void look_up_only(const struct job *job, struct tree_sink *tree, struct report *report)
{
	struct job lookup = *job;

	lookup.lookup_only = true;
	search(&lookup, SEARCH_TO_USE, &tree->sink, report);
	report->kept_existing = report->result == REPORT_HIT || report->result == REPORT_FALLBACK;
	report->archive_bytes = 0;
}

static void find_and_restore(const struct job *job, struct tree_sink *tree, struct report *report)
{
	bool adds = job->keep_existing && !job->lookup_only;

	if (adds && job->is_one_unit && restore_paths_hold_files(job)) {
		look_up_only(job, tree, report);
	} else {
		report->transferred = search(job, SEARCH_TO_USE, &tree->sink, report) && !tree->added_nothing;
		report->kept_existing = tree->kept_existing;
	}

	/* A restore that only adds does not put right what another has left half done. */
	if (!report->transferred || adds)
		check_left_behind(job, report);
}

void restore(const struct job *job, struct report *report)
{
	struct tree_sink tree = tree_sink();

	report_start(report);

	struct use *use = use_before_restore(job);

	ledger_tap(&report->ledger, STAGE_FILES);
	if (sources_announce(job, &report->error))
		find_and_restore(job, &tree, report);
	else
		check_left_behind(job, report);
	report->short_of_path = tree.short_of_path;
	if (tree.short_of_path && report->result != REPORT_ERROR)
		report->result = REPORT_FALLBACK;
	use_after_restore(use, &tree.use_record);
	buffer_free(&tree.use_record);
	settle_sources(job, &tree, report);
	report_end(report);
	if (report->transferred)
		mark_as_used(job, report);
}

void restore_verify(const struct job *job, struct report *report)
{
	struct verifier verifier = verifier_sink();

	report_start(report);
	report->transferred = search(job, SEARCH_TO_JUDGE, &verifier.sink, report);
	report_end(report);
}

bool restore_paths_hold_files(const struct job *job)
{
	struct scope scope;
	struct saved_paths found = { .excludes = &scope.excludes,
				     .own = &scope.own,
				     .may_be_missing = true,
				     .no_follow = job->no_follow,
				     .cancel = job->cancel };
	struct error ignored;
	bool is_known = scope_find(&scope, job, STDIN_FILENO, &ignored) &&
			saved_paths_find(&found, &scope.places, &job->paths, &ignored);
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
