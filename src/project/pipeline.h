/*
 * What the CI's own files say about the project: which tools its jobs run, and in which directories.
 *
 * Every CI has a language of its own, with shell inside it, so the files are read as plain words. That can
 * only guess, and a wrong guess costs time at worst: it decides which caches there are, never what is in one.
 */
#pragma once

#include "cachepipe/base/buffer.h"

struct planner;

/* Starts zeroed. Its paths start at the top of the checkout. */
struct pipeline {
	bool has_files;
	const char *work;   /* The working directory. */
	struct buffer text; /* The command and all that was read, without comments. */

	struct strings paths;     /* As in `cd docs` or `-r docs/requirements.txt`. */
	struct strings globs;     /* As in a loop over a directory of examples. */
	struct strings templates; /* As in `cd examples/$NAME`, with `*` for the variable. */
};

/* Adds the names of the files that define the CI's jobs. */
bool pipeline_list_files(const struct planner *planner, struct strings *names, struct error *error);

/* Reads those files, the command of `run`, and the scripts and task files that any of them calls. */
bool pipeline_read(const struct planner *planner, struct pipeline *pipeline, struct error *error);

/* Whether a text has `phrase`, in any case, with no letter or digit on either side. */
bool pipeline_has_phrase(const char *text, const char *phrase);
bool pipeline_mentions(const struct pipeline *pipeline, const char *phrase);

/* Whether a job names this very file or directory, whose name starts at the working directory. */
bool pipeline_names(const struct pipeline *pipeline, const char *name);

void pipeline_free(struct pipeline *pipeline);
