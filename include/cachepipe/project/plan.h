/*
 * What --auto does in a project: which caches there are, with their paths, keys and fallbacks. They come from
 * .cachepipe.yml, or without one from the presets that the project's files imply. Making a plan reads files
 * and asks tools, but touches no store and changes nothing.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/checkout/revision.h"

#define PLAN_FILE ".cachepipe.yml"

struct plan_request {
	const char *directory;
	const char *config;         /* NULL for PLAN_FILE in `directory`, if there is one. */
	const struct strings *only; /* Names of caches or of presets; empty for all. */
	const char *variant;        /* NULL for the CI's name of the job. */
	char **command;             /* Of `run`, which may tell what is in use; or NULL. */
	bool restores;              /* The PATHs are as the checkout left them, and may be written to. */
	bool rewrites; /* For `plan --yaml >.cachepipe.yml`, an empty PLAN_FILE counts as none. */
	struct cancel *cancel;
	const struct warnings *warnings;
};

enum planned_state {
	PLANNED_READY,
	PLANNED_NEEDLESS, /* Its files are git's, or another cache's. */
	PLANNED_LEFT_OUT, /* It was only detected, and this job cannot use it: its tool is missing, say. */
	PLANNED_FAILED,   /* The same for one that the file asks for. */
};

struct planned {
	const char *name;
	const char *kind; /* "downloads", "installed" or "outputs". */
	char *origin;     /* Why it is in the plan, for people. */
	enum planned_state state;
	struct error trouble; /* Unless it is ready. The rest is then incomplete. */

	char *key;
	struct strings fallbacks; /* In the order of the search. */
	struct strings meanings;  /* Of each fallback, for people. */
	bool is_outputs;
	bool has_variant;
	bool is_updated; /* Its key cannot tell one commit from the next, so a save must replace it. */

	/* As a command line in the request's directory would give them. */
	struct strings paths, excludes, sources;
	struct strings other_paths; /* Those of the other caches, which are no sources. */
	bool paths_are_optional;    /* A preset gave them, or members did, so some may well not exist. */
	bool clean;

	/* What went into the key, for people. */
	struct strings files;
	struct strings tools;    /* "COMMAND: the first line of its output" */
	const char *fresh_every; /* Or NULL. */

	const struct spec *spec;
};

/* Starts zeroed. */
struct plan {
	struct planned *items;
	size_t count;
	char *file; /* That it came from; NULL if the caches were detected. */
	struct revision revision;
	const char *variant; /* Or NULL. */
	bool has_makefile;   /* Nothing was detected, but there is one. */
	struct specs *specs;
};

/* A mistake in the file or in `only` is ERROR_USAGE. Free the plan whatever the result. */
bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

/* NULL if there is none of that name. */
const struct planned *plan_find(const struct plan *plan, const char *name);

/*
 * For an installed cache in which nothing has changed since one of its key's files did, that file: what is
 * there was installed from an earlier one, and must not be saved. Otherwise NULL.
 */
const char *plan_outdated_by(const struct planned *cache, const char *directory);

/* Appends a .cachepipe.yml that gives the same plan, with every preset written out. */
bool plan_write_yaml(const struct plan *plan, struct buffer *text, struct error *error);
