/* The restore's side of source times. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/sources/sources.h"
#include "sources/changes.h"
#include "sources/record.h"
#include "sources/registry.h"

/* How far an archive may be ahead of our clock, and how long a file system's clock may take to catch up. */
#define LONGEST_WAIT (2 * SECOND)

/* The kernel takes the times of files from a clock that may be this far behind. */
#define TICK (10 * MILLISECOND)

struct sources_times {
	struct site site;
	struct sharing sharing;
	struct source_list list;
	bool has_record;
	int64_t newest; /* A changed source must be newer than this. */

	/* Of the sources whose times were to go back. */
	_Atomic uint64_t held, linked;
	atomic_int refusal; /* An error number. */
};

/* Like every function here that opens it, this is followed by `sources_times_close` whatever the result. */
static bool open_times(struct sources_times **opened, const struct job *job, const struct strings *asked,
		       struct error *error)
{
	struct sources_times *times = *opened = calloc(1, sizeof(*times));

	if (!times)
		return fail_memory(error);
	return site_open(&times->site, job, asked, error) &&
	       sharing_open(&times->sharing, &times->site, true, error);
}

void sources_times_close(struct sources_times *times)
{
	if (!times)
		return;
	source_list_free(&times->list);
	sharing_close(&times->sharing);
	site_free(&times->site);
	free(times);
}

bool sources_announce(const struct job *job, struct error *error)
{
	struct sources_times *times = NULL;

	if (job->sources.count == 0 || job->lookup_only)
		return true;

	/* Without PATHs, it is the archive that says which cache this is. */
	bool ok = open_times(&times, job, NULL, error) &&
		  (job->paths.count == 0 || sharing_write(&times->sharing, error));

	sources_times_close(times);
	return ok;
}

static bool set_time(struct source_place place, struct timespec mtime)
{
	/*
	 * Whoever may write to a file may make both its times the present; any other setting needs its owner.
	 */
	const struct timespec both[] = { { .tv_nsec = mtime.tv_nsec == UTIME_NOW ? UTIME_NOW : UTIME_OMIT },
					 mtime };

	return place.directory >= 0 && utimensat(place.directory, place.leaf, both, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool set_recorded_time(const struct source *source, struct source_place place)
{
	int64_t rest = (source->recorded_time % SECOND + SECOND) % SECOND;
	int64_t seconds = source->recorded_time / SECOND - (source->recorded_time % SECOND < 0);

	return set_time(place, (struct timespec){ .tv_sec = (time_t)seconds, .tv_nsec = (long)rest });
}

/*
 * The present is the file system's, which may be coarser than ours, or a server's. So the result is checked.
 */
static bool make_newer(struct source *source, struct source_place place, int64_t than, struct cancel *cancel,
		       struct error *error)
{
	int64_t deadline = clock_now() + LONGEST_WAIT + TICK;
	struct stat status;

	do {
		if (!set_time(place, (struct timespec){ .tv_nsec = UTIME_NOW }) ||
		    fstatat(place.directory, place.leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
			return errno == ENOENT ||
			       fail_errno(error, "cannot set the time of the source %s", source->path);
		source->stamp = stamp_of(&status);
		if (source->stamp.mtime > than)
			return true;
	} while (clock_now() < deadline && cancel_sleep(cancel, TICK));
	return cancel_check(cancel, error) &&
	       fail(error, ERROR_UNUSABLE,
		    "its files are newer than the clock of the file system that holds %s", source->path);
}

static bool is_too_old(void *context, const struct source *source)
{
	const struct sources_times *times = context;

	if (source->kind == ENTRY_SPECIAL)
		return false;
	return source->is_changed ? source->stamp.mtime <= times->newest
				  : source->stamp.mtime < source->recorded_time;
}

static bool advance_one(void *context, struct source *source, struct source_place place, struct error *error)
{
	const struct sources_times *times = context;
	struct cancel *cancel = times->site.job->cancel;

	/*
	 * Another name of the file may need the later time, and one that has changed since it was read does.
	 */
	bool is_sure = !source->is_changed && !source->is_hard_linked && source_is_current(source, place);

	if (is_sure && set_recorded_time(source, place)) {
		source->stamp.mtime = source->recorded_time;
		return true;
	}
	return make_newer(source, place, times->newest, cancel, error);
}

static bool advance(struct sources_times *times, struct error *error)
{
	return source_list_visit(&times->list, times->site.job, is_too_old, advance_one, times, error);
}

/* Restored times are never shifted, since ninja keeps them in its log. So it is we who must catch up. */
static bool await_clock(const struct job *job, int64_t newest, struct error *error)
{
	int64_t now = clock_wall();

	if (newest > now + LONGEST_WAIT)
		return fail(error, ERROR_UNUSABLE,
			    "it has files that are %.1f seconds in the future, so a build would take them "
			    "for newer "
			    "than any change (is the clock of the agent that saved it right?)",
			    (double)(newest - now) / (double)SECOND);
	if (newest > now)
		cancel_sleep(job->cancel, newest - now + TICK);
	return cancel_check(job->cancel, error);
}

static bool find_changes(struct sources_times *times, const struct attachment *record, struct error *error)
{
	const struct source *stray = NULL;

	times->has_record = attachment_is_present(record);
	if (!times->has_record)
		changes_mark_all(&times->list);
	else if (!changes_find(&times->list, &times->site, &record->data, times->newest, &stray, error))
		return false;
	return !stray || fail(error, ERROR_UNUSABLE,
			      "the symlink %s has changed and leads out of the sources, so a build might not "
			      "notice (add where it leads to --sources)",
			      stray->path);
}

bool sources_times_advance(struct sources_times **times, const struct job *job,
			   const struct sources_archive *archive, struct error *error)
{
	*times = NULL;
	if (job->sources.count == 0)
		return true;
	if (!await_clock(job, archive->newest, error) || !open_times(times, job, archive->asked, error))
		return false;

	struct sources_times *opened = *times;

	opened->newest = archive->newest;
	if (!source_list_take(&opened->list, &opened->site, error) ||
	    !find_changes(opened, archive->record, error))
		return false;
	if (!advance(opened, error))
		return false;
	return opened->site.paths.count == 0 || sharing_write(&opened->sharing, error);
}

/* For a cache that is exposed, and keeps outputs that it had. */
static bool make_all_new(struct sources_times *times, struct error *error)
{
	changes_mark_all(&times->list);
	times->newest = clock_wall();
	if (!advance(times, error))
		return fail(error, ERROR_PARTIAL, "%s; stale outputs may now look fresh (remove the PATHs)",
			    error->message);
	times->sharing.own.is_exposed = false;
	return true;
}

bool sources_after_miss(const struct job *job, struct error *error)
{
	struct sources_times *times = NULL;

	if (job->sources.count == 0 || job->lookup_only)
		return true;

	bool ok = open_times(&times, job, NULL, error);

	if (ok && times->sharing.own.is_exposed) {
		warning(job->warnings,
			"making every source new: another cache has put their times back, and this "
			"one's PATHs hold files that were not restored");
		ok = source_list_take(&times->list, &times->site, error) && make_all_new(times, error) &&
		     sharing_write(&times->sharing, error);
	}
	sources_times_close(times);
	return ok;
}

/* Publishing may have changed a directory's time since the source list. */
static bool is_to_go_back(void *context, const struct source *source)
{
	(void)context;
	if (source->is_changed || source->kind == ENTRY_SPECIAL)
		return false;
	return source->kind == ENTRY_DIRECTORY || source->stamp.mtime > source->recorded_time;
}

static bool put_back_one(void *context, struct source *source, struct source_place place, struct error *error)
{
	struct sources_times *times = context;
	bool is_directory = source->kind == ENTRY_DIRECTORY;

	(void)error;
	if (sharing_is_held(&times->sharing, source->path))
		times->held += !is_directory;
	else if (source->is_hard_linked)
		times->linked++;
	else if ((is_directory || source_is_current(source, place)) && !set_recorded_time(source, place))
		times->refusal = errno;
	return true;
}

static void count_sources(const struct sources_times *times, struct report_sources *report)
{
	*report = (struct report_sources){ .were_judged = true };
	for (size_t i = 0; i < times->list.count; i++) {
		const struct source *source = &times->list.items[i];

		if (source->kind != ENTRY_FILE && source->kind != ENTRY_SYMLINK)
			continue;
		report->count++;
		report->unchanged += !source->is_changed;
		if (source->is_changed && !report->first_changed[0]) {
			const char *relative =
				path_within(source->path, times->site.scope.places.work.resolved);

			snprintf(report->first_changed, sizeof(report->first_changed), "%s",
				 relative ? relative : source->path);
		}
	}
}

static void explain(const struct sources_times *times, bool is_exact, struct report_sources *report)
{
	const struct sharing *sharing = &times->sharing;
	char *reason = report->left_alone;
	const size_t size = sizeof(report->left_alone);

	if (!times->has_record)
		snprintf(reason, size, "the archive was saved without --sources");
	else if (!is_exact)
		snprintf(reason, size,
			 "the PATHs do not hold exactly the archive, and a leftover must not look fresh "
			 "(--clean removes leftovers)");
	else if (sharing->failure.kind != ERROR_NONE)
		snprintf(reason, size, "%.400s", sharing->failure.message);
	else if (times->held > 0)
		snprintf(reason, size, "the cache of %s shares these sources, and may need the later times",
			 sharing->holder);
	else if (times->refusal != 0)
		snprintf(reason, size, "some cannot be set: %s", strerror(times->refusal));
	else if (times->linked > 0)
		snprintf(reason, size, "some sources are hard links, whose other names would change too");
}

/* The other caches must know of it before any time goes back. */
static bool write_registry(struct sources_times *times, struct error *error)
{
	struct buffer record = { 0 };

	if (times->site.paths.count == 0)
		return true;

	bool ok = sharing_write(&times->sharing, error) &&
		  record_encode(&times->list, &times->site, &record, error);

	if (ok)
		sharing_keep_record(&times->sharing, &record);
	buffer_free(&record);
	return ok;
}

bool sources_times_settle(struct sources_times *times, bool is_exact, struct report_sources *report,
			  struct error *error)
{
	if (!times)
		return true;

	struct sharing *sharing = &times->sharing;
	bool goes_back = is_exact && times->has_record;

	count_sources(times, report);
	sharing->own.newest = times->newest;
	sharing->own.is_exposed &= !is_exact;
	sharing->own.has_put_back |= goes_back;
	if (sharing->own.is_exposed && !make_all_new(times, error))
		return false;

	/* From here on a failure costs only a rebuild, and is the reason that the report gives. */
	write_registry(times, &sharing->failure);
	if (goes_back && sharing->failure.kind == ERROR_NONE)
		source_list_visit(&times->list, times->site.job, is_to_go_back, put_back_one, times,
				  &sharing->failure);
	explain(times, is_exact, report);
	return true;
}
