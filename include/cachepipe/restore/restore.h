/* Restoring: download, decompress and stage on every worker, verify, and only then publish. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

enum restore_split {
	RESTORE_SPLIT_OFF,
	RESTORE_SPLIT_SHARE,
	RESTORE_SPLIT_AUTO,
};

/* A request that is all zero asks for an ordinary restore. */
struct restore_request {
	bool lookup_only;
	bool exact_only;    /* Report an inexact match without restoring it. */
	bool clean;         /* Remove from the PATHs whatever the cache lacks. */
	bool keep_existing; /* Add the units that are absent, and replace nothing. */
	bool mark_used;     /* Note in the store that the key was used. */
	bool will_save;     /* A save follows unless the hit is exact, as in `run`. */

	enum restore_split split;
	bool split_is_optional; /* Do without a split that cannot be had, rather than fail. */
	double split_share;
	uint64_t split_granularity;

	const char *export_file; /* Where `restore_export` writes: a path, or "-". */
};

/* Where the files at the PATHs have come from, as far as a restore can tell. */
enum restored_origin {
	RESTORED_UNKNOWN, /* The restore only looked, or left a tree alone that was there before it. */
	RESTORED_NOTHING, /* The restore searched, and found nothing that it could use. */
	RESTORED_MATCH,   /* The files came from `matched_key`. */
};

/* What a restore has to tell besides its report. A later save of the same cache takes it. */
struct restored {
	enum restored_origin origin;
	char *matched_key;           /* Also set when the match turned out to be corrupt. */
	struct store *matched_store; /* One of the agent's. */
	struct strings tried;        /* Each lookup that found nothing, for people. */
	bool own_key_is_bad;         /* What the agent's own store holds under the key could not be used. */
	bool foreign;                /* The match is another tool's archive. */
	bool short_of_path;          /* The match was saved without one of the PATHs. */
	bool kept_existing;          /* Some units, or the only one, were left out because they were there. */
	struct report_split split;
	struct report_sources sources;
};

/* The report ends in REPORT_HIT, _FALLBACK, _MISS or _ERROR. Free the value after any of them. */
struct restored restore(const struct job *job, const struct restore_request *request, struct report *report);

/* Makes every check of a restore on the whole archive, and writes nothing. Ends as `restore` does. */
struct restored restore_verify(const struct job *job, const struct restore_request *request,
			       struct report *report);

/* Verifies the cache, and then writes it to the request's `export_file` as a plain archive. */
struct restored restore_export(const struct job *job, const struct restore_request *request,
			       struct report *report);

void restored_free(struct restored *restored);

/*
 * Whether anything but directories and excluded files is at the cache's PATHs. In doubt, the answer is yes.
 */
bool restore_paths_hold_files(const struct agent *agent, const struct cache *cache);

/* Makes the working directory, as a hit would have. A failure shows when something tries to enter it. */
void restore_make_directory(const char *directory);
