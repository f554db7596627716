/*
 * Which entries of an archive a restore writes, and where. It is the caller who chooses, never the
 * archive.
 */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/archive/stats.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/write/destination.h"
#include "cachepipe/job/scope.h"
#include "cachepipe/restore/restore.h"

/* One of the caller's PATHs. */
struct path_argument {
	const char *typed;
	struct strings names; /* The names that it can have in an archive, the likeliest first. */
	bool matched;
};

/* A name whose entries are staged: a target, or the whole saved path around it if hard links may cross. */
struct staged_root {
	const char *name;
	struct stage_dir *stage_dir;
};

/*
 * The PATHs that an archive's save was asked for. There may be thousands, so they are found by their stems:
 * the text before the first wildcard, with which every name that they cover must start.
 */
struct asked {
	const struct strings *paths;
	struct table by_stem; /* One more than the index of the first PATH with that stem. */
	size_t *next;         /* The same for the next one, or 0. */
	size_t longest_stem;
};

struct selection {
	const struct job *job;
	const struct restore_request *request;
	struct scope scope;
	struct path_argument *arguments; /* One for each of the cache's PATHs. */
	struct destination destination;
	bool short_of_path;

	/* For an archive of ours. */
	struct asked asked;
	struct {
		struct staged_root *items; /* In order. */
		size_t count, capacity;
	} staged_roots;
	struct pattern_rules spared; /* The save's excludes and the caller's. */
	bool excludes_more;          /* The caller excludes something that the save did not. */

	/* For another tool's tar. */
	struct table targets_by_name;
	size_t last_target;
};

/* Checks the PATHs, and touches nothing. Free the selection whatever the result. */
bool selection_open(struct selection *selection, const struct job *job, const struct restore_request *request,
		    struct cancel *cancel, struct error *error);

/* Removes whatever was staged. */
void selection_free(struct selection *selection);

/* Waits for any restore that is at work in the PATHs. Fails with ERROR_PARTIAL if one is half restored. */
bool selection_check_markers(const struct job *job, struct error *error);

/* Whether all that the PATHs, or without any those of the save, now name or match is a target. */
bool selection_covers_all(const struct selection *selection, const struct header *header);

/*
 * An archive of ours says up front what it holds: choose the targets, which writes nothing; then open their
 * stage directories, with the index's statistics, empty if it is unread. The others only read, from any
 * thread.
 */
bool selection_choose(struct selection *selection, const struct header *header, struct error *error);
bool selection_open_stage_dirs(struct selection *selection, const struct header *header,
			       const struct stats *stats, bool may_keep, struct error *error);
bool selection_is_whole(const struct selection *selection, const struct header *header);
bool selection_overlaps(const struct selection *selection, const char *first_name, const char *last_name);
struct stage_dir *selection_stage_dir_of(const struct selection *selection, const char *name);
const struct target *selection_target_of(const struct selection *selection, const char *name);

/*
 * In another tool's tar, targets appear as the entries pass. `stage_dir` is NULL for an entry that is not
 * wanted.
 */
bool selection_discover(struct selection *selection, const struct entry *entry, struct stage_dir **stage_dir,
			struct error *error);
void selection_warn_unmatched(const struct selection *selection);
