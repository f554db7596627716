/* The sources as they are on disk: found by a walk that follows no symlink, and each of them read. */
#pragma once

#include "cachepipe/base/digest.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/job/state.h"
#include "sources/site.h"

struct source {
	char *path;    /* Absolute. */
	size_t parent; /* The index of its directory; for a root its own. */
	size_t end;    /* The index after all that lies below it. */

	enum entry_kind kind; /* ENTRY_SPECIAL also for one that has vanished. Neither is given a time. */
	unsigned mode;
	bool is_hard_linked;
	struct stamp stamp; /* From before it was read. */

	/* Of a file's bytes, a symlink's text or a directory's names; all zeros if it could not be read. */
	uint8_t digest[DIGEST_SIZE];

	/* See changes.h. */
	bool is_changed;
	int64_t recorded_time;
};

/* In the order of `name_compare`, so each directory is followed by what is below it. Starts zeroed. */
struct source_list {
	struct source *items;
	size_t count, capacity;
};

/* Free the source list whatever the result. */
bool source_list_take(struct source_list *list, const struct site *site, struct error *error);
void source_list_free(struct source_list *list);

/* The source with this path, or NULL. */
struct source *source_list_find(const struct source_list *list, const char *path);

/* A source, reached without following a symlink. */
struct source_place {
	int directory; /* -1, with `errno` set, if it cannot be reached. */
	const char *leaf;
};

/* Does something with one source. Many threads call it at once. */
typedef bool source_visitor(void *context, struct source *source, struct source_place place,
			    struct error *error);

/* Visits each source for which `is_wanted` holds, or all of them if that is NULL. */
bool source_list_visit(const struct source_list *list, const struct job *job,
		       bool (*is_wanted)(void *context, const struct source *source), source_visitor *visitor,
		       void *context, struct error *error);

/* Whether the source still has the stamp that the source list saw. */
bool source_is_current(const struct source *source, struct source_place place);
