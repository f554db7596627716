/* One attempt to read one stored object: what its source, its sink and all their workers share. */
#pragma once

#include "cachepipe/job/budget.h"
#include "cachepipe/job/lookup.h"
#include "cachepipe/job/report.h"
#include "cachepipe/job/state.h"
#include "cachepipe/job/stored_archive.h"
#include "cachepipe/restore/restore.h"
#include "restore/local_cache.h"

struct reading {
	const struct job *job;
	const struct restore_request *request;
	struct cancel cancel;
	struct ledger *ledger; /* That of the thread which runs the job. */
	struct spill *spill;

	/* The search sets these before the source runs. */
	struct stored_archive archive;
	bool foreign;                    /* The object is another tool's archive. */
	struct local_cache *local_cache; /* Or NULL. */

	/* The source chooses this before it starts any worker. */
	struct budget budget;

	/* Workers add their tallies to these, and to the job's progress. */
	struct median *median;
	_Atomic uint64_t files;
	_Atomic int64_t newest;        /* The latest mtime among the entries that were counted. */
	_Atomic uint64_t reused_bytes; /* Content that did not have to be fetched. */

	/* The source leaves these for whoever finishes the sink. */
	size_t lost_packs; /* Counted only where no entry is read. */
	struct report_split split;
	struct state *state; /* What is to be written to the state directory; or NULL. */
	int64_t stamped_at;  /* When the stamps in `state` were taken. */
};

/* Close the reading whatever the result. */
void reading_open(struct reading *reading, const struct job *job, const struct restore_request *request,
		  struct ledger *ledger, struct spill *spill);
void reading_close(struct reading *reading);

/* Says what is to be read, and takes over its download. The match must outlive the reading. */
void reading_take_match(struct reading *reading, struct match *match);

/* The entries that one worker has delivered since it last told the others. Starts zeroed. */
struct tally {
	uint64_t entries, files, content_bytes, reused_bytes;
	int64_t newest;
};

bool reading_count(struct reading *reading, struct tally *tally, const struct entry *entry,
		   struct error *error);

/* Adds a tally to the job's progress, and zeroes it. */
void reading_add_tally(struct reading *reading, struct tally *tally);

/* The statistics of the tree, once the index or the manifest has been read. */
const struct stats *reading_stats(const struct reading *reading);

/* Whether the archive holds only directories. Its index must have been read. */
bool reading_has_no_files(const struct reading *reading);

/* The size of all the object. Where the store does not tell it, that is what has been read. */
uint64_t reading_whole_size(const struct reading *reading);

/* Gives the report the counts of a reading that is complete. */
void reading_report_counts(const struct reading *reading, struct report *report);
