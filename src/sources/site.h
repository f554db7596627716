/* Where a job's sources are, and what among them is no source. */
#pragma once

#include "cachepipe/job/scope.h"

/* One directory of sources. */
struct root {
	char *path; /* Absolute, without symlinks. */
	char *name; /* As an archive would name it, which holds on another agent too. */
};

struct site {
	const struct job *job;
	struct scope scope;
	struct {
		struct root *items; /* In the order of their paths, and none within another. */
		size_t count, capacity;
	} roots;
	struct strings paths; /* The cache's PATHs, in order, spelled so that they hold on another agent. */
	struct strings left_out; /* Absolute: the PATHs of every cache, and cachepipe's own files. */
};

/* For a job without PATHs, `asked` are those of its archive, or NULL. Free the site whatever the result. */
bool site_open(struct site *site, const struct job *job, const struct strings *asked, struct error *error);
void site_free(struct site *site);

/* Adds absolute paths to those that are left out. */
bool site_leave_out(struct site *site, const struct strings *paths, struct error *error);

/* Whether `path` is at or below one of those. */
bool site_leaves_out(const struct site *site, const char *path);

/* Whether `path` is at or below a root. */
bool site_holds(const struct site *site, const char *path);
