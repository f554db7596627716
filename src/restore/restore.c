/*
 *	store ─▶ connections ─▶ source ─▶ workers ─▶ sink
 *
 * A command chooses the sink. Which source feeds it depends on what the search finds; see search.h
 * and attempt.h.
 */
#include "cachepipe/restore/restore.h"

#include <fcntl.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/store/marks.h"
#include "restore/export/exporter.h"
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
	else if (found.kind == ERROR_PARTIAL)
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

/* It comes last, since clearing the staging away changes the times of directories. */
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

void restore(const struct job *job, struct report *report)
{
	struct tree_sink tree = tree_sink();

	report_start(report);
	if (sources_announce(job, &report->error))
		report->transferred = search(job, SEARCH_TO_USE, &tree.sink, report);
	if (!report->transferred)
		check_left_behind(job, report);
	report->short_of_path = tree.short_of_path;
	if (tree.short_of_path)
		report->result = REPORT_FALLBACK;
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

void restore_export(const struct job *job, struct report *report)
{
	struct exporter exporter = exporter_sink();

	report_start(report);
	report->transferred = search(job, SEARCH_TO_JUDGE, &exporter.verifier.sink, report);
	report_end(report);
}

void restore_make_directory(const char *directory)
{
	struct places places;
	struct error ignored;

	if (places_find(&places, directory, &ignored))
		io_close(directory_make(AT_FDCWD, places.work.resolved));
	places_free(&places);
}
