/*
 * Source times. Build tools judge by mtimes, and a checkout gives every source the time of the checkout. So a
 * save attaches a record of each source's digest and mtime, and a restore gives the unchanged ones that time
 * back and makes all others newer than what it restores. cachepipe-builds(7) has the rules.
 *
 * One asymmetry makes all of it safe: a source whose time moves forward costs a rebuild at most, while one
 * whose time moves back may hide a change. So times move forward before anything is published, and back only
 * afterwards, and only if no output in the checkout can be fooled by it.
 *
 * For a job without sources, everything here succeeds and does nothing.
 */
#pragma once

#include "cachepipe/archive/writer.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

#define SOURCES_TAG "SRCS"
#define SOURCES_LIMIT GIB

/* The header's note with a digest of the sources' names, modes and bytes, which leaves their times out. */
#define SOURCES_NOTE "sources"

/*
 * Tells the other caches of the checkout that this one shares its sources. It comes before anything else in a
 * save or a restore, and may be repeated. A directory of sources that is not there is ERROR_USAGE.
 */
bool sources_announce(const struct job *job, struct error *error);

/* The sources as a save finds them. */
struct sources_snapshot;

/* Reads them, and adds SOURCES_NOTE to `header`. Free the snapshot whatever the result; NULL is fine. */
bool sources_snapshot_take(struct sources_snapshot **snapshot, const struct job *job, struct header *header,
			   struct error *error);
void sources_snapshot_free(struct sources_snapshot *snapshot);

/*
 * Call this for each entry that is saved. No source can be made newer than an output that is dated in the
 * future, so such an output gets a warning, or if it is far ahead an error.
 */
bool sources_snapshot_check_output(struct sources_snapshot *snapshot, const struct entry *output,
				   struct error *error);

/* Writes the record, once the whole tree has been read. */
bool sources_snapshot_attach(struct sources_snapshot *snapshot, struct writer *writer, struct error *error);

/* An archive that has passed every check, and is about to be published. */
struct sources_archive {
	const struct strings *asked;     /* The PATHs in its header. */
	const struct attachment *record; /* It may be absent. */
	int64_t newest;                  /* The latest mtime among the entries. */
};

/* The sources during a restore. Other restores over the same checkout wait while one exists. */
struct sources_times;

/*
 * Moves forward every time that must be later than it is. After a failure nothing may be published; it is
 * ERROR_UNUSABLE if no times could make this archive safe. Close `times` whatever the result.
 */
bool sources_times_advance(struct sources_times **times, const struct job *job,
			   const struct sources_archive *archive, struct error *error);

/*
 * Once the archive is published and its staging is cleared away: moves times back where that is safe, and
 * says what was done. `is_exact` if the PATHs now hold the archive and nothing else. A failure is
 * ERROR_PARTIAL: it is not safe to build.
 */
bool sources_times_settle(struct sources_times *times, bool is_exact, struct report_sources *report,
			  struct error *error);

/* Tells git of the new times, so that the checkout still looks clean. NULL is fine. */
void sources_times_close(struct sources_times *times);

/*
 * Ends a restore that published nothing. If another cache has put the sources' times back, old outputs in
 * this one's PATHs would look up to date, so every source then gets a new time.
 */
bool sources_after_miss(const struct job *job, struct error *error);
