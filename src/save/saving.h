/* What a save works with, and the steps that plain and incremental saves have in common. */
#pragma once

#include "cachepipe/archive/writer.h"
#include "cachepipe/fs/read/read.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/job/scope.h"
#include "cachepipe/job/use.h"
#include "cachepipe/save/save.h"
#include "cachepipe/sources/sources.h"
#include "cachepipe/store/transfer/upload.h"
#include "save/effort.h"
#include "save/secrets/check.h"

enum reservation {
	RESERVATION_NONE,
	RESERVATION_HELD,
	RESERVATION_LOST, /* Another job is saving the key, and this save has been cancelled for that. */
};

/* One save, which stays in place for all its attempts. */
struct saving {
	/* The caller sets these before the first attempt. */
	const struct job *job;
	const struct save_request *request;
	const struct scope *scope;
	struct report *report; /* Its ledger is the calling thread's. */
	struct saved *saved;
	struct secret_check *secrets; /* NULL if there is none to look for. */
	struct use *use;              /* NULL for a job that keeps no record of use. */
	bool replaces;                /* The key is taken, and is to be overwritten. */

	/* 0, until the archive looks like outgrowing its upload: then a size to start again with. */
	uint64_t size_bound;

	/* These are made anew for each attempt. */
	struct budget budget;
	struct effort effort;
	struct cancel cancel;
	struct saved_paths saved_paths;
	struct header header;
	struct sources_snapshot *sources; /* NULL for a job without any. */
	enum reservation reservation;
};

/* The rules for finding the cache's PATHs, with none found yet. */
struct saved_paths saving_path_rules(const struct cache *cache, const struct save_request *request,
				     const struct scope *scope, const struct warnings *warnings,
				     struct cancel *cancel);

/* Begins an attempt: finds the PATHs, and describes them in the header. Close it whatever the result. */
bool saving_open(struct saving *saving, struct error *error);
void saving_close(struct saving *saving);

/* Adds an entry to the statistics and the progress. Fails once the tree passes the agent's limits. */
bool saving_count(const struct saving *saving, struct stats *stats, const struct node *node,
		  struct error *error);

/* Completes the statistics, and copies them to the report. */
bool saving_finish_count(struct saving *saving, struct stats *stats, struct error *error);

/*
 * Call this before committing some `bytes` that are of no use without the key, so that of the jobs that race
 * for it only one stores them; see `store_reserve`. False ends the save, by an error or a lost reservation.
 */
bool saving_reserve_key(struct saving *saving, uint64_t bytes, struct error *error);

/* The object under the key, while it is written. It must stay in place. */
struct archive_upload {
	struct saving *saving;
	struct upload *upload;
	struct writer writer;
};

/* Starts the upload, and writes the header. Close it whatever the result. */
bool saving_begin_archive(struct saving *saving, struct archive_upload *archive, struct error *error);

/* Writes the end of the archive, with the statistics of its tar, and commits it. */
enum store_result saving_commit_archive(struct archive_upload *archive, const struct stats *stats,
					struct error *error);

void saving_close_archive(struct archive_upload *archive);
