#include "cli/commands/auto.h"

#include "cachepipe/project/steps.h"
#include "cachepipe/restore/restore.h"
#include "cli/output/log.h"
#include "cli/output/nearest.h"

static enum plan_purpose purpose_of(const struct options *options)
{
	if (options->command == COMMAND_PLAN)
		return options->yaml ? PLAN_TO_REWRITE : PLAN_TO_SHOW;
	return options->command == COMMAND_SAVE ? PLAN_TO_SAVE : PLAN_TO_RESTORE;
}

bool auto_make_plan(struct session *session, struct error *error)
{
	const struct options *options = session->options;
	struct plan_request request = {
		.purpose = purpose_of(options),
		.agent = &session->agent,
		.config = options->config,
		.only = &options->only,
		.variant = options->variant,
		.command = options->program,
		.skip_on_hit = options->skip_on_hit,
		.reuse_outputs = options->reuse_outputs,
		.ccache = options->ccache,
	};

	if (!plan_make(&request, &session->plan, error))
		return false;

	const struct planned *ccache = plan_find(&session->plan, "ccache");

	if (options->ccache && ccache && ccache->state != PLANNED_READY && options->command != COMMAND_SAVE)
		log_warning("--ccache does nothing: %s", ccache->trouble.message);
	return true;
}

void auto_warn_if_idle(const struct session *session)
{
	const struct plan *plan = &session->plan;
	const struct planned *unasked = NULL;
	const char *amount = "nothing";

	for (const struct planned *planned = plan->items; planned < plan->items + plan->count; planned++) {
		if (planned->state == PLANNED_READY && planned->is_for_helpers)
			amount = "nothing of the project's own";
		else if (planned->state == PLANNED_READY || planned->state == PLANNED_FAILED)
			return;
		if (planned->state == PLANNED_UNASKED && !unasked)
			unasked = planned;
	}
	if (unasked)
		log_warning("caching %s, not even %s: %s%s", amount, unasked->name, unasked->trouble.message,
			    unasked->kind == KIND_OUTPUTS ? " (for C and C++, --ccache is safer)" : "");
	else if (plan->count > 0)
		return; /* The reason for leaving out each cache is logged anyway. */
	else if (plan->file)
		log_warning("%s names no cache", plan->file);
	else if (plan->has_makefile)
		log_warning("found nothing to cache: use --ccache for C or C++, or say where make builds, "
			    "in " PLAN_FILE
			    ", as in 'caches: [{preset: make, paths: [build]}]' (see man cachepipe-config)");
	else
		log_warning("found nothing to cache: there is no " PLAN_FILE
			    ", and no file that a preset knows (see man cachepipe-config)");
}

/* The installed tree whose own install is the command, and may be skipped; or NULL. */
static const struct planned *find_skippable_install(const struct plan *plan)
{
	for (const struct planned *planned = plan->items; planned < plan->items + plan->count; planned++)
		if (planned->state == PLANNED_READY && planned->is_the_install && planned->proves_work_done)
			return planned;
	return NULL;
}

static enum task_role role_of(const struct plan *plan, const struct planned *planned)
{
	const struct planned *install = find_skippable_install(plan);

	if (kind_merges(planned->kind) || (install && planned != install))
		return TASK_SPARES_WORK;
	return planned->proves_work_done ? TASK_PROVES_WORK_DONE : TASK_IS_NEEDED;
}

bool auto_add_caches(struct session *session, struct error *error)
{
	const struct plan *plan = &session->plan;

	session->agent.run_id = plan->revision.job_id;
	auto_warn_if_idle(session);
	for (const struct planned *planned = plan->items; planned < plan->items + plan->count; planned++) {
		enum task_role role = role_of(plan, planned);

		if (planned->state != PLANNED_READY && planned->state != PLANNED_FAILED) {
			(planned->state == PLANNED_UNASKED ? log_detail : log_info)(
				"Leaving out %s: %s", planned->name, planned->trouble.message);
			session->tasks.lack_one |=
				planned->state == PLANNED_LEFT_OUT && role != TASK_SPARES_WORK;
			continue;
		}

		struct task *task = session_add_task(session, planned->name);

		steps_describe_cache(planned, &task->cache);
		task->cache.skips_new_directories = true;
		task->role = role;
		task->commit_is_unsure = planned->kind == KIND_OUTPUTS &&
					 (!plan->revision.commit || plan->revision.commit_is_assumed);
		task->trouble = planned->state == PLANNED_FAILED ? &planned->trouble : NULL;
		log_detail("Cache %s: %s", planned->name, planned->origin);
	}
	return cancel_check(session->agent.cancel, error);
}

/*
 * Whether an exact hit of this cache would settle by itself that the command is skipped. Only then may a
 * restore replace what is there, as the install would have.
 */
static bool settles_the_skip(const struct session *session, const struct task *task)
{
	const struct tasks *tasks = &session->tasks;

	for (size_t i = 0; i < tasks->count; i++)
		if (&tasks->items[i] != task && tasks->items[i].role != TASK_SPARES_WORK)
			return false;
	return session->options->skip_on_hit && task->role == TASK_PROVES_WORK_DONE && !tasks->lack_one;
}

static void pass_over_restore(struct task *task)
{
	task->restore.passed_over = true;
	task->restore.report.result = REPORT_MISS;
}

static void prepare_restore(struct session *session, struct task *task, struct planned *planned)
{
	const struct plan *plan = &session->plan;
	struct restore_request *request = &task->restore_request;
	bool replaces = steps_any_match_will_do(planned) && settles_the_skip(session, task);

	request->keep_existing = !replaces && !session->options->clean;
	request->clean = session->options->clean || (replaces && steps_replaces_clean(planned));
	if (!kind_merges(planned->kind) && !session->options->clean &&
	    restore_paths_hold_files(&session->agent, &task->cache)) {
		steps_find_maker(plan, planned);
		steps_describe_cache(planned, &task->cache);
		if (!planned->notes.predates_job) {
			log_info("Not restoring %s: an earlier step of this job has made it", task->name);
			pass_over_restore(task);
			return;
		}
	}

	/* A second restore would find little that is new, and GitHub limits the rate of lookups. */
	if (kind_merges(planned->kind) && store_has(session->agent.store, STORE_MATCHES) &&
	    restore_paths_hold_files(&session->agent, &task->cache) &&
	    steps_join_earlier_restore(plan, planned)) {
		steps_describe_cache(planned, &task->cache);
		log_info("Not restoring %s: an earlier step of this job has", task->name);
		pass_over_restore(task);
		return;
	}

	/* A restore without PATHs takes all that the archive has. The save describes the cache anew. */
	if (steps_restores_everything(planned) && !request->clean)
		task->cache.paths = (struct strings){ 0 };
	if (!request->lookup_only && !steps_before_restore(plan, planned, &planned->trouble))
		task->trouble = &planned->trouble;
}

void auto_prepare_restore(struct session *session, enum task_turn turn)
{
	const struct planned *install = find_skippable_install(&session->plan);
	bool is_skipped = install && turn == TASK_TURN_SECOND && tasks_prove_work_done(&session->tasks);

	for (size_t i = 0; i < session->tasks.count; i++) {
		struct task *task = &session->tasks.items[i];
		struct planned *planned = plan_find(&session->plan, task->name);

		/* An installed tree goes first, since nothing else is needed if its install is skipped. */
		task->restore.turn = planned->is_nested || (install && planned != install) ? TASK_TURN_SECOND
											   : TASK_TURN_FIRST;
		if (task->restore.turn != turn || task->trouble)
			continue;
		if (is_skipped)
			pass_over_restore(task);
		else
			prepare_restore(session, task, planned);
	}
}

static void finish_restore(const struct session *session, struct task *task, struct planned *planned)
{
	struct report *report = &task->restore.report;
	bool is_match = report->result == REPORT_HIT || report->result == REPORT_FALLBACK;

	/*
	 * The base branch's tree was made by the same command from the same files, so it is as good as ours.
	 */
	if (is_match && steps_any_match_will_do(planned) && !task->restored.short_of_path)
		report->result = REPORT_HIT;
	if (is_match && planned->is_one_unit && task->restored.kept_existing && !report->transferred)
		report->result = REPORT_MISS;
	planned->notes.was_restored = true;
	planned->notes.was_hit = report->result == REPORT_HIT && !report->has_no_files;
	if (planned->notes.was_hit && !kind_merges(planned->kind))
		planned->notes.predates_job = false;
	steps_remember(&session->plan, planned);
}

void auto_finish_restore(struct session *session, enum task_turn turn)
{
	for (size_t i = 0; i < session->tasks.count; i++) {
		struct task *task = &session->tasks.items[i];

		if (task->restore.turn == turn && !task->trouble && !task->restore.passed_over)
			finish_restore(session, task, plan_find(&session->plan, task->name));
	}
}

static void prepare_save(const struct session *session, struct task *task, struct planned *planned)
{
	const struct step_notes *notes = &planned->notes;
	struct save_request *request = &task->save_request;
	struct error objection;

	if (!steps_before_save(&session->plan, planned, &objection)) {
		log_info("Not saving %s: %s", task->name, objection.message);
		task->save.passed_over = true;
		return;
	}
	steps_describe_cache(planned, &task->cache);

	/*
	 * Each step adds to the job's key. Outputs that another job has saved meanwhile are left alone,
	 * though, since a third may be skipping its build on their account.
	 */
	if (kind_merges(planned->kind) || notes->was_hit || notes->has_saved || task->commit_is_unsure)
		request->update = true;

	/* A key that is never saved is never an exact hit, and the command could then never be skipped. */
	request->only_if_changed =
		!request->overwrite && (notes->was_hit || task->role == TASK_SPARES_WORK ||
					(planned->kind == KIND_OUTPUTS && !session->options->skip_on_hit));

	/*
	 * A package manager may have made the tree of the very files that it downloaded, so those go first.
	 */
	task->save.turn = planned->kind == KIND_INSTALLED ? TASK_TURN_SECOND : TASK_TURN_FIRST;
}

void auto_prepare_save(struct session *session)
{
	for (size_t i = 0; i < session->tasks.count; i++) {
		struct task *task = &session->tasks.items[i];

		if (!task->save.passed_over && !task->trouble)
			prepare_save(session, task, plan_find(&session->plan, task->name));
	}
}

void auto_finish_save(struct session *session)
{
	for (size_t i = 0; i < session->tasks.count; i++) {
		const struct task *task = &session->tasks.items[i];
		struct planned *planned = plan_find(&session->plan, task->name);
		bool is_saved = !task->save.passed_over && task->save.report.result == REPORT_SAVED;

		if (task->trouble)
			continue;
		planned->notes.has_saved |= is_saved;
		planned->notes.is_final |=
			session->options->skip_on_hit && (is_saved || planned->notes.was_hit);
		planned->notes.is_closed = true;
		if (planned->notes.was_restored)
			steps_remember(&session->plan, planned);
	}
}

void auto_explain(const struct session *session, enum command command, const struct task *task)
{
	const struct planned *planned = plan_find(&session->plan, task->name);
	bool lost_its_key = task->save.report.result == REPORT_EXISTS && !task->saved.is_unchanged &&
			    planned->notes.was_restored && !planned->notes.was_hit;

	if (command == COMMAND_RESTORE && session->options->verbosity >= 0)
		nearest_log(&session->agent, task);
	if (command == COMMAND_SAVE && lost_its_key && planned->kind == KIND_OUTPUTS &&
	    !session->options->variant)
		log_info("Another job saved %s while this one ran. If the two build differently, as the legs "
			 "of a matrix do, give each its own --variant",
			 task->name);
}
