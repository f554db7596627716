#include "cachepipe/command/task.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/sources/sources.h"

/* The tasks of one turn. */
struct batch {
	struct tasks *tasks;
	const struct agent *agent;
	enum task_action action;
	enum task_turn turn;
	unsigned at_once;
};

struct task_phase *task_phase(struct task *task, enum task_action action)
{
	return action == TASK_SAVE ? &task->save : &task->restore;
}

static struct job job_of(const struct batch *batch, struct task *task)
{
	return (struct job){ .agent = batch->agent,
			     .cache = &task->cache,
			     .at_once = batch->at_once,
			     .progress = &task->progress };
}

static void act(const struct batch *batch, struct task *task)
{
	const struct job job = job_of(batch, task);

	switch (batch->action) {
	case TASK_RESTORE:
		task->restored = restore(&job, &task->restore_request, &task->restore.report);
		break;
	case TASK_VERIFY:
		task->restored = restore_verify(&job, &task->restore_request, &task->restore.report);
		break;
	case TASK_EXPORT:
		task->restored = restore_export(&job, &task->restore_request, &task->restore.report);
		break;
	case TASK_SAVE:
		task->saved = save(&job, &task->save_request, &task->save.report);
		break;
	}
}

/* The name and the monitor are set on this thread, and so pass to the threads of this job and no other. */
static void run_one(const struct batch *batch, struct task *task)
{
	struct task_phase *phase = task_phase(task, batch->action);
	struct summary summary;

	thread_owner()->job = task->name;
	summary_init(&summary);
	monitor_add(&summary.monitor);
	if (task->trouble)
		phase->report = (struct report){ .result = REPORT_ERROR, .error = *task->trouble };
	else
		act(batch, task);
	monitor_remove(&summary.monitor);
	phase->has_run = true;
	phase->at_once = batch->at_once;
	phase->io = summary_take(&summary);
	summary_destroy(&summary);
	thread_owner()->job = NULL;
}

static bool is_due(const struct batch *batch, struct task *task)
{
	const struct task_phase *phase = task_phase(task, batch->action);

	return !phase->passed_over && phase->turn == batch->turn;
}

static bool run_share(void *context, size_t first, size_t end, struct error *error)
{
	const struct batch *batch = context;

	(void)error;
	for (size_t i = first; i < end; i++)
		if (is_due(batch, &batch->tasks->items[i]))
			run_one(batch, &batch->tasks->items[i]);
	return true;
}

/*
 * Registers every cache first: a restore may only move a source's time back once it knows all caches that
 * share that source. Each job will meet any error again itself.
 */
static void announce_all(const struct batch *batch)
{
	const struct tasks *tasks = batch->tasks;
	struct error ignored;

	for (struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
		const struct job job = job_of(batch, task);

		if (!task_phase(task, batch->action)->passed_over && !task->restore_request.lookup_only)
			sources_announce(&job, &ignored);
	}
}

void tasks_run(struct tasks *tasks, const struct agent *agent, enum task_action action, enum task_turn turn)
{
	struct batch batch = { .tasks = tasks, .agent = agent, .action = action, .turn = turn };
	size_t wanted = 0;
	struct cancel never; /* Each job sees a cancellation for itself, and reports it. */
	struct error none;

	for (size_t i = 0; i < tasks->count; i++)
		wanted += is_due(&batch, &tasks->items[i]);
	if (wanted == 0)
		return;
	batch.at_once = budget_jobs_at_once(agent, wanted);
	if (tasks->count > 1)
		announce_all(&batch);
	cancel_init(&never, NULL);
	thread_loop(tasks->count, 1, batch.at_once, &never, run_share, &batch, &none);
	cancel_destroy(&never);
}

/* An exact hit without files is most likely what a failed job left, so the work is still to be done. */
static bool is_restored_whole(const struct task *task)
{
	const struct report *report = &task->restore.report;
	const struct report_sources *sources = &task->restored.sources;

	if (report->result != REPORT_HIT || report->has_no_files || task->restored.kept_existing)
		return false;

	/* The key names a commit, but a step before this one may have edited the checkout. */
	if (task->name && sources->were_judged)
		return sources->unchanged == sources->count;
	return !task->commit_is_unsure;
}

bool tasks_prove_work_done(const struct tasks *tasks)
{
	bool is_proven = false;

	for (const struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
		if (task->role != TASK_SPARES_WORK && !is_restored_whole(task))
			return false;
		is_proven |= task->role == TASK_PROVES_WORK_DONE;
	}
	return is_proven && !tasks->lack_one;
}

enum report_result tasks_result(const struct tasks *tasks)
{
	size_t misses = 0;

	if (tasks->count == 1 && !tasks->items[0].name)
		return tasks->items[0].restore.report.result;
	if (tasks_prove_work_done(tasks))
		return REPORT_HIT;
	for (size_t i = 0; i < tasks->count; i++) {
		enum report_result result = tasks->items[i].restore.report.result;

		if (result == REPORT_ERROR)
			return REPORT_ERROR;
		misses += result == REPORT_MISS;
	}
	return misses == tasks->count ? REPORT_MISS : REPORT_FALLBACK;
}

bool tasks_are_publishing(const struct tasks *tasks)
{
	for (size_t i = 0; i < tasks->count; i++)
		if (tasks->items[i].progress.publishing)
			return true;
	return false;
}

void tasks_free(struct tasks *tasks)
{
	for (size_t i = 0; i < tasks->count; i++) {
		restored_free(&tasks->items[i].restored);
		saved_free(&tasks->items[i].saved);
	}
	free(tasks->items);
	*tasks = (struct tasks){ 0 };
}
