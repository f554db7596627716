/*
 * A save takes a snapshot of the sources before it reads the outputs, and attaches their record afterwards. A
 * restore advances times before it publishes, and settles them afterwards. This file has the save's side
 * first.
 */
#include "cachepipe/sources/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/name.h"
#include "cachepipe/checkout/git.h"
#include "cachepipe/fs/path/path.h"
#include "sources/changes.h"
#include "sources/record.h"
#include "sources/registry.h"

/* How far an archive may be ahead of our clock, and how long a file system's clock may take to catch up. */
#define LONGEST_WAIT (2 * SECOND)

/* The kernel takes the times of files from a clock that may be this far behind. */
#define TICK (10 * MILLISECOND)

/* A save refuses an output that is further ahead of our clock than this: one day. */
#define FURTHEST_FUTURE_SECONDS (24 * 60 * 60)

struct sources_snapshot {
	struct source_scope scope;
	struct source_list list;
	atomic_bool has_warned_of_future;
};

/*
 * A source that has changed since the restore normally has a later time. But mv, cp -p and tar keep an old
 * one, and a file that is gone has none, so the build may have missed the change. Such a source is marked, so
 * that the next job builds it.
 */
static bool mark_missed_changes(struct sources_snapshot *snapshot, const struct registry *registry,
				struct error *error)
{
	struct source_list *list = &snapshot->list;
	struct buffer record = { 0 };
	const struct source_file *stray;
	bool ok = true;

	if (registry_read_record(registry, &record) &&
	    !changes_find(list, &snapshot->scope, &record, registry->own.newest, &stray, error))
		ok = error->kind == ERROR_CORRUPT; /* More sources are then marked than need be. */
	for (size_t i = 0; i < list->count; i++) {
		struct source_file *source = &list->items[i];
		bool looks_old = source->is_changed && source->stamp.mtime <= registry->own.newest;

		source->is_changed = looks_old || registry->own.is_exposed;
	}
	changes_find_backdated(list, registry);
	buffer_free(&record);
	return ok;
}

/*
 * A directory that the job has made and that git does not track, such as the prefix of an install, is an
 * output even if git does not ignore it. Were it recorded, the next checkout would lack it, and be taken to
 * have lost sources. If git cannot tell, the cost is only that rebuild.
 */
static void leave_out_new_directories(struct source_scope *scope, const struct registry *registry,
				      const char *root)
{
	CLEANUP(git_names_free) struct git_names untracked = { 0 };
	int64_t since = registry_watched_since(registry, root);
	struct error ignored;
	struct stat status;

	if (since == 0 || !git_list_untracked(root, &untracked, scope->job->agent->cancel, &ignored))
		return;
	for (size_t i = 0; i < untracked.count; i++) {
		AUTO_FREE char *path = name_join(root, untracked.items[i]);

		if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && stamp_of(&status).ctime > since)
			strings_add(&scope->left_out, path);
	}
}

static bool take(struct sources_snapshot *snapshot, struct error *error)
{
	struct source_scope *scope = &snapshot->scope;
	CLEANUP(registry_close) struct registry registry = { 0 };

	if (!registry_open(&registry, scope, false, error))
		return false;
	for (size_t i = 0; scope->job->cache->skips_new_directories && i < scope->roots.count; i++)
		leave_out_new_directories(scope, &registry, scope->roots.items[i].path);
	return source_list_scan(&snapshot->list, scope, error) &&
	       mark_missed_changes(snapshot, &registry, error);
}

bool sources_snapshot_take(struct sources_snapshot **snapshot, const struct job *job, struct header *header,
			   struct error *error)
{
	uint8_t digest[DIGEST_SIZE];

	*snapshot = NULL;
	if (job->cache->sources.count == 0)
		return true;

	struct sources_snapshot *taken = *snapshot = memory_new(1, sizeof(*taken));

	if (!source_scope_open(&taken->scope, job, NULL, error) || !take(taken, error))
		return false;
	if (!record_digest_content(&taken->list, &taken->scope, digest, error))
		return false;
	header_add_note(header, SOURCES_NOTE, digest, sizeof(digest));
	return true;
}

void sources_snapshot_free(struct sources_snapshot *snapshot)
{
	if (!snapshot)
		return;
	source_list_free(&snapshot->list);
	source_scope_free(&snapshot->scope);
	free(snapshot);
}

bool sources_snapshot_check_output(struct sources_snapshot *snapshot, const struct entry *output,
				   struct error *error)
{
	if (!snapshot)
		return true;

	double seconds_ahead = difftime(output->mtime.tv_sec, (time_t)(clock_wall() / SECOND));

	if (seconds_ahead > FURTHEST_FUTURE_SECONDS)
		return fail(
			error, ERROR_FAILED,
			"%s is dated %.0f days in the future, and no build could trust the cache until then "
			"(touch the file, or exclude it)",
			output->name, seconds_ahead / FURTHEST_FUTURE_SECONDS);
	if (seconds_ahead * SECOND > LONGEST_WAIT && !atomic_exchange(&snapshot->has_warned_of_future, true))
		warning(snapshot->scope.job->agent->warnings,
			"%s is dated %.0f seconds in the future, and the cache will be a miss until then",
			output->name, seconds_ahead);
	return true;
}

/*
 * A source in doubt is recorded as of now, which is later than every output that has been read. A backdated
 * source is recorded as later than the outputs that were there when it arrived.
 */
static bool date_source(void *context, struct source_file *source, struct source_place place,
			struct error *error)
{
	const int64_t *now = context;

	(void)error;
	if (source->is_changed || !source_is_current(source, place))
		source->stamp.mtime = *now;
	else if (source->backdated_at > 0 && source->backdated_at >= source->stamp.mtime)
		source->stamp.mtime = source->backdated_at + 1;
	return true;
}

bool sources_snapshot_attach(struct sources_snapshot *snapshot, struct writer *writer, struct error *error)
{
	struct buffer record = { 0 };
	int64_t now = clock_wall();

	if (!snapshot)
		return true;

	bool ok = source_list_visit(&snapshot->list, snapshot->scope.job->agent, NULL, date_source, &now,
				    error) &&
		  record_encode(&snapshot->list, &snapshot->scope, &record, error);

	if (ok && record.size > SOURCES_LIMIT)
		ok = fail(error, ERROR_FAILED, "there are too many sources to record (%zu)",
			  snapshot->list.count);
	ok = ok && writer_attach(writer, SOURCES_TAG, record.data, record.size, error);
	buffer_free(&record);
	return ok;
}

struct sources_times {
	struct source_scope scope;
	struct registry registry;
	struct source_list list;
	bool has_record;
	int64_t newest; /* A changed source must be newer than this. */

	atomic_bool has_set_a_time;

	/* Why sources whose times were to go back were left alone: two counts, and an error number. */
	_Atomic uint64_t held, linked;
	atomic_int refusal;
};

/* Waits for the registry's lock. Call `sources_times_close` whatever the result. */
static bool open_times(struct sources_times **opened, const struct job *job, const struct strings *asked,
		       struct error *error)
{
	struct sources_times *times = *opened = memory_new(1, sizeof(*times));

	return source_scope_open(&times->scope, job, asked, error) &&
	       registry_open(&times->registry, &times->scope, true, error);
}

void sources_times_close(struct sources_times *times)
{
	if (!times)
		return;
	for (size_t i = 0; times->has_set_a_time && i < times->scope.roots.count; i++)
		git_refresh_index(times->scope.roots.items[i].path);
	source_list_free(&times->list);
	registry_close(&times->registry);

	/* Whatever the job does to a source from here on must get a later ctime than our own work did. */
	if (stamp_clock() <= times->registry.own.watched_since)
		cancel_sleep(times->scope.job->agent->cancel, TICK);
	source_scope_free(&times->scope);
	free(times);
}

bool sources_announce(const struct job *job, struct error *error)
{
	struct sources_times *times = NULL;

	if (job->cache->sources.count == 0)
		return true;

	/* Without PATHs, it is the archive that says which cache this is. */
	bool ok = open_times(&times, job, NULL, error) &&
		  (job->cache->paths.count == 0 || registry_write(&times->registry, error));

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

static bool set_recorded_time(const struct source_file *source, struct source_place place)
{
	int64_t rest = (source->recorded_time % SECOND + SECOND) % SECOND;
	int64_t seconds = source->recorded_time / SECOND - (source->recorded_time % SECOND < 0);

	return set_time(place, (struct timespec){ .tv_sec = (time_t)seconds, .tv_nsec = (long)rest });
}

/*
 * Gives a source the present time, and sees that it is later than `than`: the file system's clock may be
 * coarser than ours, or a server's.
 */
static bool make_newer(struct source_file *source, struct source_place place, int64_t than,
		       struct cancel *cancel, struct error *error)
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

static bool is_too_old(void *context, const struct source_file *source)
{
	const struct sources_times *times = context;

	if (source->kind == ENTRY_SPECIAL)
		return false;
	return source->is_changed ? source->stamp.mtime <= times->newest
				  : source->stamp.mtime < source->recorded_time;
}

static bool advance_one(void *context, struct source_file *source, struct source_place place,
			struct error *error)
{
	struct sources_times *times = context;
	struct cancel *cancel = times->scope.job->agent->cancel;

	/*
	 * A file that has changed since the scan needs a new time, and so may another name of a hard link.
	 */
	bool is_sure = !source->is_changed && !source->is_hard_linked && source_is_current(source, place);

	times->has_set_a_time = true;
	if (is_sure && set_recorded_time(source, place)) {
		source->stamp.mtime = source->recorded_time;
		return true;
	}
	return make_newer(source, place, times->newest, cancel, error);
}

static bool advance(struct sources_times *times, struct error *error)
{
	return source_list_visit(&times->list, times->scope.job->agent, is_too_old, advance_one, times,
				 error);
}

/* Restored times are never shifted, since ninja keeps them in its log. So our clock must catch up. */
static bool await_clock(const struct agent *agent, int64_t newest, struct error *error)
{
	int64_t now = clock_wall();

	if (newest > now + LONGEST_WAIT)
		return fail(error, ERROR_UNUSABLE,
			    "it has files that are %.1f seconds in the future, so a build would take them "
			    "for newer "
			    "than any change (is the clock of the agent that saved it right?)",
			    (double)(newest - now) / (double)SECOND);
	if (newest > now)
		cancel_sleep(agent->cancel, newest - now + TICK);
	return cancel_check(agent->cancel, error);
}

static bool find_changes(struct sources_times *times, const struct attachment *record, struct error *error)
{
	const struct source_file *stray = NULL;

	times->has_record = attachment_is_present(record);
	if (!times->has_record)
		changes_mark_all(&times->list);
	else if (!changes_find(&times->list, &times->scope, &record->data, times->newest, &stray, error))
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
	if (job->cache->sources.count == 0)
		return true;
	if (!await_clock(job->agent, archive->newest, error) ||
	    !open_times(times, job, archive->asked, error))
		return false;

	struct sources_times *opened = *times;

	opened->newest = archive->newest;
	if (!source_list_scan(&opened->list, &opened->scope, error) ||
	    !find_changes(opened, archive->record, error))
		return false;
	changes_find_backdated(&opened->list, &opened->registry);
	if (!advance(opened, error))
		return false;
	return opened->scope.paths.count == 0 || registry_write(&opened->registry, error);
}

/* Makes the changed sources newer than anything that is here, and not only than what was restored. */
static bool advance_to_present(struct sources_times *times, struct error *error)
{
	times->newest = clock_wall();
	return advance(times, error) ||
	       fail(error, ERROR_PARTIAL, "%s; stale outputs may now look fresh (remove the PATHs)",
		    error->message);
}

/* This is the cure for a cache that is exposed, and keeps the outputs that it had. */
static bool make_all_new(struct sources_times *times, struct error *error)
{
	changes_mark_all(&times->list);
	if (!advance_to_present(times, error))
		return false;
	times->registry.own.is_exposed = false;
	return true;
}

/*
 * After this restore, no save can tell that a source was backdated before it. So where outputs from before
 * the restore remain, this cache's or another's, such a source gets a new time now.
 */
static bool renew_backdated(struct sources_times *times, bool is_exact, struct error *error)
{
	bool found = false;

	for (size_t i = 0; i < times->list.count; i++) {
		struct source_file *source = &times->list.items[i];

		if (source->backdated_at > 0 &&
		    (!is_exact || registry_is_held(&times->registry, source->path))) {
			source->is_changed = true;
			found = true;
		}
	}
	return !found || advance_to_present(times, error);
}

bool sources_after_miss(const struct job *job, struct error *error)
{
	struct sources_times *times = NULL;

	if (job->cache->sources.count == 0)
		return true;

	bool ok = open_times(&times, job, NULL, error);

	if (ok && times->registry.own.is_exposed) {
		warning(job->agent->warnings,
			"making every source new: another cache has put their times back, and this "
			"one's PATHs hold files that were not restored");
		ok = source_list_scan(&times->list, &times->scope, error) && make_all_new(times, error);
	}
	if (ok) {
		registry_watch(&times->registry, false);
		ok = registry_write(&times->registry, error);
	}
	sources_times_close(times);
	return ok;
}

/* Publishing may have changed a directory's time since the scan. */
static bool is_to_go_back(void *context, const struct source_file *source)
{
	(void)context;
	if (source->is_changed || source->kind == ENTRY_SPECIAL)
		return false;
	return source->kind == ENTRY_DIRECTORY || source->stamp.mtime > source->recorded_time;
}

static bool put_back_one(void *context, struct source_file *source, struct source_place place,
			 struct error *error)
{
	struct sources_times *times = context;
	bool is_directory = source->kind == ENTRY_DIRECTORY;

	(void)error;
	if (registry_is_held(&times->registry, source->path))
		times->held += !is_directory;
	else if (source->is_hard_linked)
		times->linked++;
	else if (!is_directory && !source_is_current(source, place))
		return true;
	else if (set_recorded_time(source, place))
		times->has_set_a_time = true;
	else
		times->refusal = errno;
	return true;
}

static void count_sources(const struct sources_times *times, struct report_sources *report)
{
	*report = (struct report_sources){ .were_judged = true };
	for (size_t i = 0; i < times->list.count; i++) {
		const struct source_file *source = &times->list.items[i];

		if (source->kind != ENTRY_FILE && source->kind != ENTRY_SYMLINK)
			continue;
		report->count++;
		report->unchanged += !source->is_changed;
		if (source->is_changed && !report->first_changed[0]) {
			const char *relative =
				path_within(source->path, times->scope.common.places.work.resolved);

			snprintf(report->first_changed, sizeof(report->first_changed), "%s",
				 relative ? relative : source->path);
		}
	}
}

static void explain(const struct sources_times *times, bool is_exact, struct report_sources *report)
{
	const struct registry *registry = &times->registry;
	char *reason = report->left_alone;
	const size_t size = sizeof(report->left_alone);

	if (!times->has_record)
		snprintf(reason, size, "the archive was saved without --sources");
	else if (!is_exact)
		snprintf(reason, size,
			 "the PATHs do not hold exactly the archive, and a leftover must not look fresh "
			 "(--clean removes leftovers)");
	else if (registry->failure.kind != ERROR_NONE)
		snprintf(reason, size, "%.400s", registry->failure.message);
	else if (times->held > 0)
		snprintf(reason, size, "the cache of %s shares these sources, and may need the later times",
			 registry->holder);
	else if (times->refusal != 0)
		snprintf(reason, size, "some cannot be set: %s", strerror(times->refusal));
	else if (times->linked > 0)
		snprintf(reason, size, "some sources are hard links, whose other names would change too");
}

/* The other caches must know that times are going back before any does. */
static bool write_registry(struct sources_times *times, struct error *error)
{
	struct buffer record = { 0 };

	if (times->scope.paths.count == 0)
		return true;

	bool ok = registry_write(&times->registry, error) &&
		  record_encode(&times->list, &times->scope, &record, error);

	if (ok)
		registry_keep_record(&times->registry, &record);
	buffer_free(&record);
	return ok;
}

bool sources_times_settle(struct sources_times *times, bool is_exact, struct report_sources *report,
			  struct error *error)
{
	if (!times)
		return true;

	struct registry *registry = &times->registry;
	bool goes_back = is_exact && times->has_record;

	registry->own.newest = times->newest;
	registry->own.is_exposed &= !is_exact;
	registry->own.has_put_back |= goes_back;
	if (!renew_backdated(times, is_exact, error))
		return false;
	count_sources(times, report);
	if (registry->own.is_exposed && !make_all_new(times, error))
		return false;

	/* From here on a failure costs only a rebuild, and is the reason that the report gives. */
	write_registry(times, &registry->failure);
	if (goes_back && registry->failure.kind == ERROR_NONE)
		source_list_visit(&times->list, times->scope.job->agent, is_to_go_back, put_back_one, times,
				  &registry->failure);
	registry_watch(registry, true);
	if (times->scope.paths.count > 0)
		registry_write(registry, &registry->failure);
	explain(times, is_exact, report);
	return true;
}
