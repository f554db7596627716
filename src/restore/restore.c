#include "cachepipe/restore/restore.h"

#include <fcntl.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/write/publish.h"
#include "restore/reading.h"

/* A restore starts again if the object is replaced while it is being read. */
#define ATTEMPTS 3

static bool is_wanted(const struct unpack *unpack)
{
	return unpack->download && (unpack->report->result == REPORT_HIT || !unpack->job->exact_only);
}

static bool stage_and_publish(struct unpack *unpack, struct selection *selection)
{
	struct report *report = unpack->report;
	struct destination *destination = &selection->destination;
	bool staged = unpack_run(unpack);

	destination->workers = report->workers ? report->workers : 1;
	if (!staged || !destination_finish(destination, &report->error) ||
	    !publish(destination, &report->error))
		return false;
	report->transferred = true;
	report->short_of_path = selection->short_of_path;
	if (selection->short_of_path)
		report->result = REPORT_FALLBACK;
	return true;
}

/*
 * Going on as after a plain miss or failure would build on a tree that an earlier restore left half
 * merged.
 */
static bool check_left_behind(const struct selection *selection, bool ok, struct report *report)
{
	struct error found;

	if (report->transferred || selection->job->lookup_only ||
	    (!ok && (report->error.kind == ERROR_PARTIAL || report->error.kind == ERROR_USAGE)) ||
	    selection_check_markers(selection, &found))
		return ok;
	if (found.kind != ERROR_PARTIAL)
		return ok && fail(&report->error, found.kind, "%s", found.message);
	if (ok)
		return fail(&report->error, ERROR_PARTIAL, "nothing was restored, and %s", found.message);
	return fail(&report->error, ERROR_PARTIAL, "%s; and %s", report->error.message, found.message);
}

static bool attempt_restore(struct unpack *unpack, bool last)
{
	struct report *report = unpack->report;
	struct selection selection;
	bool ok = selection_open(&selection, unpack->job, &unpack->cancel, &report->error);

	if (ok) {
		unpack->selection = &selection;
		ledger_tap(&report->ledger, STAGE_FILES);
		ok = unpack_find(unpack) && (!is_wanted(unpack) || stage_and_publish(unpack, &selection));
		if (ok || last || report->error.kind != ERROR_CHANGED)
			ok = check_left_behind(&selection, ok, report);
		unpack->selection = NULL;
	}
	selection_free(&selection);
	return ok;
}

static bool attempt_verify(struct unpack *unpack, bool last)
{
	(void)last;
	return unpack_find(unpack) &&
	       (!is_wanted(unpack) || (unpack->report->transferred = unpack_run(unpack)));
}

static void run(const struct job *job, struct report *report, bool (*attempt)(struct unpack *, bool last))
{
	bool ok = false;

	report_start(report);
	for (int attempts = 1;
	     !ok && attempts <= ATTEMPTS && (attempts == 1 || report->error.kind == ERROR_CHANGED);
	     attempts++) {
		struct unpack unpack;

		report_free(report);
		unpack_open(&unpack, job, report);
		ok = attempt(&unpack, attempts == ATTEMPTS);
		unpack_close(&unpack);
	}
	if (!ok)
		report->result = REPORT_ERROR;
	report_end(report);
}

void restore(const struct job *job, struct report *report)
{
	run(job, report, attempt_restore);
}

void restore_verify(const struct job *job, struct report *report)
{
	run(job, report, attempt_verify);
}

void restore_make_directory(const char *directory)
{
	struct places places;
	struct error ignored;

	if (places_find(&places, directory, &ignored))
		io_close(directory_make(AT_FDCWD, places.work.resolved));
	places_free(&places);
}
