/*
 * A task is one cache on its way through a command: what is asked of its restore and of its save, and what
 * came of each. A command line with a key has one task, and --auto has one for each cache of the project.
 */
#pragma once

#include "cachepipe/measure/summary.h"
#include "cachepipe/restore/restore.h"
#include "cachepipe/save/save.h"

/* What an exact hit of a cache says about the command that `run` wraps. */
enum task_role {
	TASK_PROVES_WORK_DONE, /* The command need not run, if the other caches agree. */
	TASK_IS_NEEDED,        /* A hit proves nothing, but without one the command must run. */
	TASK_SPARES_WORK,      /* The cache only makes the command faster. */
};

/* The tasks of one turn run at once, and those of the next turn wait for them. */
enum task_turn {
	TASK_TURN_FIRST,
	TASK_TURN_SECOND,
	TASK_TURN_COUNT,
};

enum task_action {
	TASK_RESTORE,
	TASK_VERIFY,
	TASK_EXPORT,
	TASK_SAVE,
};

/* The restore or the save of a task. Verifying and exporting take the place of the restore. */
struct task_phase {
	enum task_turn turn;
	bool passed_over; /* `tasks_run` leaves it out. */

	/* `tasks_run` sets these. */
	bool has_run;
	unsigned at_once;
	struct report report;
	struct summary_totals io;
};

struct task {
	const char *name; /* What --auto calls the cache. A cache that the command line gives has none. */
	struct cache cache;
	enum task_role role;
	bool commit_is_unsure; /* The key should name the commit, but git could not say which that is. */
	const struct error *trouble; /* Why the cache cannot be used, which `tasks_run` reports; or NULL. */
	struct job_progress progress;

	struct restore_request restore_request;
	struct task_phase restore;
	struct restored restored;

	struct save_request save_request;
	struct task_phase save;
	struct saved saved;
};

struct tasks {
	struct task *items;
	size_t count;
	size_t capacity;
	bool lack_one; /* The project needs another cache, which this agent cannot use, so the command must
			  run. */
};

struct task_phase *task_phase(struct task *task, enum task_action action);

/* Runs each task whose turn it is, as many at once as the budget feeds. One that fails stops no other. */
void tasks_run(struct tasks *tasks, const struct agent *agent, enum task_action action, enum task_turn turn);

/* After a restore: whether all that the command would make is there, so that it need not run. */
bool tasks_prove_work_done(const struct tasks *tasks);

/*
 * After a restore, one result for all. Named caches are a hit only if they prove the work done. Otherwise
 * they are an error if any was, a miss if each was, and else a fallback.
 */
enum report_result tasks_result(const struct tasks *tasks);

/* Whether a restore is changing a destination just now. Any thread may ask. */
bool tasks_are_publishing(const struct tasks *tasks);

void tasks_free(struct tasks *tasks);
