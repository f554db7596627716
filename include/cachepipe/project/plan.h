/*
 * What --auto does in a project: which caches there are, with their paths, keys and fallbacks. They come from
 * .cachepipe.yml, or from the presets that the project's files imply. Making a plan reads files and asks
 * tools, but touches no store.
 *
 * A job may have many steps, each a process of its own. steps.h has what a step does with its plan.
 */
#pragma once

#include "cachepipe/checkout/revision.h"
#include "cachepipe/job/job.h"

#define PLAN_FILE ".cachepipe.yml"

enum plan_purpose {
	PLAN_TO_SHOW,
	PLAN_TO_REWRITE, /* For `plan --yaml >.cachepipe.yml`, where an empty PLAN_FILE counts as none. */
	PLAN_TO_RESTORE,
	PLAN_TO_SAVE, /* The keys are those of the job's restore, if it had one. */
};

struct plan_request {
	enum plan_purpose purpose;
	const struct agent *agent;  /* Gives the directory, the state, the cancellation and the warnings. */
	const char *config;         /* NULL for PLAN_FILE in the directory, if there is one. */
	const struct strings *only; /* Names of caches or of presets; empty for all. */
	const char *variant;        /* NULL for the CI's name of the job. */
	char **command;             /* The words that `run` runs; or NULL. */
	bool skip_on_hit, reuse_outputs, ccache;
};

/* cachepipe-auto(7) says what each kind holds, and why that is safe. */
enum kind {
	KIND_DOWNLOADS,
	KIND_RESULTS,
	KIND_INSTALLED,
	KIND_OUTPUTS,
	KIND_COUNT,
};

extern const char *const plan_kinds[KIND_COUNT];

/*
 * Whether a cache of this kind gains the entries that it lacks. The others are restored whole or not at all.
 */
static inline bool kind_merges(enum kind kind)
{
	return kind == KIND_DOWNLOADS || kind == KIND_RESULTS;
}

enum planned_state {
	PLANNED_READY,
	PLANNED_UNASKED,  /* It needs more trust than this job has given. */
	PLANNED_NEEDLESS, /* Its files are git's or another cache's, or the command would only delete them. */
	PLANNED_LEFT_OUT, /* It was only detected, and this job cannot use it: its tool is missing, say. */
	PLANNED_FAILED,   /* The same for a cache that the file asks for. */
};

/* What a step's restore learned about a cache. The state directory carries it to the job's later steps. */
struct step_notes {
	bool was_restored; /* The job has had a restore, whatever that found. */
	bool predates_job; /* Its paths held files before the job's first step, which are not ours to save. */
	bool was_hit;      /* The key itself was restored. */
	bool has_saved;    /* An earlier step saved the key. */
	bool is_final;  /* The key stands for one command that may be skipped, so no other step saves it. */
	bool is_closed; /* The save that belongs to the restore has been made. */
};

struct planned {
	const char *name;
	enum kind kind;
	char *origin; /* Why it is in the plan, for people. */
	enum planned_state state;
	struct error trouble; /* Why it is not ready. The rest is then incomplete. */

	char *key;
	struct strings fallbacks;       /* In the order of the search. */
	struct strings meanings;        /* Of each fallback, for people. */
	struct strings parent_prefixes; /* Where else a save may find bytes to share. */
	char *commit;                   /* That was checked out when the key was made; or empty. */
	char *facts;                    /* What went into the key; see difference.h. */

	/* As a command line in the request's directory would give them. */
	struct strings paths, excludes, units, sources, credential_files;
	struct strings other_paths; /* Those of the other caches, which are no sources. */
	struct strings withheld;    /* What only this save leaves out. */
	bool paths_are_optional;    /* A preset gave them, or members did, so some may well not exist. */
	bool is_one_unit;
	bool is_nested;           /* It lies in a part that another cache leaves out. */
	const char *keep_unused;  /* As typed; NULL if nothing is trimmed. */
	const char *fresh_every;  /* As typed; or NULL. */
	struct strings variables; /* "NAME=value", for the command. */

	bool is_for_helpers;   /* It has downloads that a step asks for, and no file of the project. */
	bool is_the_install;   /* The command does nothing but make this installed tree. */
	bool proves_work_done; /* An exact hit is a reason to skip the command. */
	bool reads_system;     /* What it holds was built against the system's headers and libraries. */
	struct step_notes notes;

	/* What went into the key, for people. */
	struct strings files;
	struct strings tools; /* "COMMAND: the first line of its output" */

	const struct spec *spec;
};

/* Starts zeroed, and stays in place. */
struct plan {
	struct planned *items;
	size_t count;
	char *file; /* That it came from; NULL if there is none. */
	struct revision revision;
	const char *variant; /* Or NULL. */
	bool has_makefile;   /* Nothing was detected, but there is a makefile. */
	struct planner *planner;
};

/* A mistake in the file or in `only` is ERROR_USAGE. Free the plan whatever the result. */
bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

/* NULL if there is no cache of that name. */
struct planned *plan_find(const struct plan *plan, const char *name);

/* Adds "NAME=value" for each variable that the caches give to the job's commands. */
void plan_variables(const struct plan *plan, struct strings *variables);

/* Appends a .cachepipe.yml that gives the caches that are in use, with every preset written out. */
bool plan_write_yaml(const struct plan *plan, struct buffer *text, struct error *error);
