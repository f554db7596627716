/* Where a job's sources are, and what they are like on disk just now. */
#pragma once

#include "cachepipe/base/digest.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/job/scope.h"
#include "cachepipe/job/state.h"

/* What a cache's PATHs lead to in the file system. Starts zeroed. */
struct outputs {
	struct strings paths; /* Absolute, with the globs expanded; also those that do not exist yet. */
	bool exist;           /* Something is there, besides empty directories. */
	bool exist_outside_top;
};

/* `typed` are the PATHs as typed. Free the outputs whatever the result. */
bool outputs_find(struct outputs *outputs, const struct places *places, const struct strings *typed,
		  const char *top, struct cancel *cancel, struct error *error);
void outputs_free(struct outputs *outputs);

/* A directory that --sources names. */
struct source_root {
	char *path; /* Absolute, without symlinks. */
	char *name; /* As an archive would name it, which holds on another agent too. */
};

/* The directories that hold a job's sources, and the paths in them that are not sources. */
struct source_scope {
	const struct job *job;
	struct scope common; /* What any save or restore works out. */
	struct {
		struct source_root *items; /* In the order of their paths, and none within another. */
		size_t count, capacity;
	} roots;
	struct strings paths; /* The cache's PATHs, in order, spelled so that they hold on another agent. */

	/*
	 * Absolute: the outputs of every cache, and cachepipe's own files. Paths may be added until
	 * `source_list_scan`, which completes and sorts the list.
	 */
	struct strings left_out;
};

/* For a job without PATHs, `asked` are those of its archive, or NULL. Free the scope whatever the result. */
bool source_scope_open(struct source_scope *scope, const struct job *job, const struct strings *asked,
		       struct error *error);
void source_scope_free(struct source_scope *scope);

/*
 * Whether the absolute `path` lies at, below or above one of the roots. A glob counts for all it could match.
 */
bool source_scope_overlaps(const struct source_scope *scope, const char *path);

/* Whether `path` is at or below a path that is left out. Ask only after a scan. */
bool source_scope_leaves_out(const struct source_scope *scope, const char *path);

struct source_file {
	char *path;    /* Absolute. */
	size_t parent; /* The index of its directory. A root is its own parent. */
	size_t end;    /* The index after all that lies below it. */

	enum entry_kind kind; /* ENTRY_SPECIAL also if the source has vanished. Neither is given a time. */
	unsigned mode;
	bool is_hard_linked;
	struct stamp stamp; /* From before the source was read. */

	/* Of a file's bytes, a symlink's text or a directory's names; all zeros if they could not be read. */
	uint8_t digest[DIGEST_SIZE];

	/* The findings of changes.h. */
	bool is_changed;
	int64_t recorded_time;
	int64_t backdated_at;
};

/* In the order of `name_compare`, so each directory is followed by what is below it. Starts zeroed. */
struct source_list {
	struct source_file *items;
	size_t count, capacity;
};

/* Finds the sources by a walk that follows no symlink, and reads each. Free the list whatever the result. */
bool source_list_scan(struct source_list *list, struct source_scope *scope, struct error *error);
void source_list_free(struct source_list *list);

/* The source with this path, or NULL. */
struct source_file *source_list_find(const struct source_list *list, const char *path);

/* A source's open directory, reached without following a symlink, and its name in there. */
struct source_place {
	int directory; /* -1, with `errno` set, if it cannot be reached. */
	const char *leaf;
};

/* Does something with one source. Many threads call the visitor at once. */
typedef bool source_visitor(void *context, struct source_file *source, struct source_place place,
			    struct error *error);

/* Visits each source for which `is_wanted` holds, or all of them if that is NULL. */
bool source_list_visit(const struct source_list *list, const struct agent *agent,
		       bool (*is_wanted)(void *context, const struct source_file *source),
		       source_visitor *visitor, void *context, struct error *error);

/* Whether the source still has the stamp that the scan saw. */
bool source_is_current(const struct source_file *source, struct source_place place);
