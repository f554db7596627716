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
		.job = &session->job,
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

	for (const struct planned *cache = plan->items; cache < plan->items + plan->count; cache++) {
		if (cache->state == PLANNED_READY && cache->is_for_helpers)
			amount = "nothing of the project's own";
		else if (cache->state == PLANNED_READY || cache->state == PLANNED_FAILED)
			return;
		if (cache->state == PLANNED_UNASKED && !unasked)
			unasked = cache;
	}
	if (unasked)
		log_warning("caching %s, not even %s: %s%s", amount, unasked->name, unasked->trouble.message,
			    unasked->kind == KIND_OUTPUTS ? " (for C and C++, --ccache is safer)" : "");
	else if (plan->count > 0)
		return; /* Each has been given its own reason. */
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
	for (const struct planned *cache = plan->items; cache < plan->items + plan->count; cache++)
		if (cache->state == PLANNED_READY && cache->is_the_install && cache->proves_work_done)
			return cache;
	return NULL;
}

static enum cache_role role_of(const struct plan *plan, const struct planned *planned)
{
	const struct planned *install = find_skippable_install(plan);

	if (kind_merges(planned->kind) || (install && planned != install))
		return CACHE_SPARES_WORK;
	return planned->proves_work_done ? CACHE_PROVES_WORK_DONE : CACHE_IS_NEEDED;
}

bool auto_add_caches(struct session *session, struct error *error)
{
	const struct plan *plan = &session->plan;

	auto_warn_if_idle(session);
	for (const struct planned *planned = plan->items; planned < plan->items + plan->count; planned++) {
		enum cache_role role = role_of(plan, planned);

		if (planned->state != PLANNED_READY && planned->state != PLANNED_FAILED) {
			(planned->state == PLANNED_UNASKED ? log_detail : log_info)(
				"Leaving out %s: %s", planned->name, planned->trouble.message);
			session->caches.lack_one |=
				planned->state == PLANNED_LEFT_OUT && role != CACHE_SPARES_WORK;
			continue;
		}

		struct cache *cache = caches_add(&session->caches, planned->name, &session->job);

		steps_describe_job(planned, &cache->job);
		cache->job.run_id = plan->revision.job_id;
		cache->job.skips_new_directories = true;
		cache->role = role;
		cache->commit_is_unsure = planned->kind == KIND_OUTPUTS &&
					  (!plan->revision.commit || plan->revision.commit_is_assumed);
		cache->trouble = planned->state == PLANNED_FAILED ? &planned->trouble : NULL;
		log_detail("Cache %s: %s", planned->name, planned->origin);
	}
	return cancel_check(session->job.cancel, error);
}

/*
 * Whether an exact hit of this cache would settle by itself that the command is skipped. Only then may a
 * restore replace what is there, as the install would have.
 */
static bool settles_the_skip(const struct session *session, const struct cache *cache)
{
	const struct caches *caches = &session->caches;

	for (size_t i = 0; i < caches->count; i++)
		if (&caches->items[i] != cache && caches->items[i].role != CACHE_SPARES_WORK)
			return false;
	return session->options->skip_on_hit && cache->role == CACHE_PROVES_WORK_DONE && !caches->lack_one;
}

static void pass_over_restore(struct cache *cache)
{
	cache->passed_over = true;
	cache->report.result = REPORT_MISS;
}

static void prepare_restore(struct session *session, struct cache *cache, struct planned *planned)
{
	const struct plan *plan = &session->plan;
	struct job *job = &cache->job;
	bool replaces = steps_may_replace(planned) && settles_the_skip(session, cache);

	job->keep_existing = !replaces && !session->options->clean;
	job->clean = session->options->clean || (replaces && steps_replaces_clean(planned));
	if (!kind_merges(planned->kind) && !session->options->clean && restore_paths_hold_files(job)) {
		steps_find_maker(plan, planned);
		steps_describe_job(planned, job);
		if (!planned->notes.is_foreign) {
			log_info("Not restoring %s: an earlier step of this job has made it", cache->name);
			pass_over_restore(cache);
			return;
		}
	}

	/* A second restore would find little that is new, and GitHub limits the rate of lookups. */
	if (kind_merges(planned->kind) && store_has(job->store, STORE_MATCHES) &&
	    restore_paths_hold_files(job) && steps_join_earlier_restore(plan, planned)) {
		steps_describe_job(planned, job);
		log_info("Not restoring %s: an earlier step of this job has", cache->name);
		pass_over_restore(cache);
		return;
	}
	if (steps_restores_everything(planned) && !job->clean)
		job->paths = (struct strings){ 0 };
	if (!job->lookup_only && !steps_before_restore(plan, planned, &planned->trouble))
		cache->trouble = &planned->trouble;
}

void auto_prepare_restore(struct session *session, enum cache_turn turn)
{
	const struct planned *install = find_skippable_install(&session->plan);
	bool is_skipped = install && turn == CACHE_TURN_SECOND && caches_prove_work_done(&session->caches);

	for (size_t i = 0; i < session->caches.count; i++) {
		struct cache *cache = &session->caches.items[i];
		struct planned *planned = plan_find(&session->plan, cache->name);

		/* An installed tree goes first, since nothing else is needed if its install is skipped. */
		cache->turn = planned->is_nested || (install && planned != install) ? CACHE_TURN_SECOND
										    : CACHE_TURN_FIRST;
		if (cache->turn != turn || cache->trouble)
			continue;
		if (is_skipped)
			pass_over_restore(cache);
		else
			prepare_restore(session, cache, planned);
	}
}

static void finish_restore(const struct session *session, struct cache *cache, struct planned *planned)
{
	struct report *report = &cache->report;
	bool is_match = report->result == REPORT_HIT || report->result == REPORT_FALLBACK;

	/* The base branch's tree was made by the same command from the same files, so it is as good as ours.
	 */
	if (is_match && steps_may_replace(planned) && !report->short_of_path)
		report->result = REPORT_HIT;
	if (is_match && planned->is_one_entry && report->kept_existing && !report->transferred)
		report->result = REPORT_MISS;
	planned->notes.was_restored = true;
	planned->notes.was_hit = report->result == REPORT_HIT && !report->has_no_files;
	if (planned->notes.was_hit && !kind_merges(planned->kind))
		planned->notes.is_foreign = false;
	steps_remember(&session->plan, planned);
}

void auto_finish_restore(struct session *session, enum cache_turn turn)
{
	for (size_t i = 0; i < session->caches.count; i++) {
		struct cache *cache = &session->caches.items[i];

		if (cache->turn == turn && !cache->trouble && !cache->passed_over)
			finish_restore(session, cache, plan_find(&session->plan, cache->name));
	}
}

static void prepare_save(const struct session *session, struct cache *cache, struct planned *planned)
{
	const struct step_notes *notes = &planned->notes;
	struct job *job = &cache->job;
	struct error objection;

	if (!steps_before_save(&session->plan, planned, &objection)) {
		log_info("Not saving %s: %s", cache->name, objection.message);
		cache->passed_over = true;
		return;
	}
	steps_describe_job(planned, job);

	/*
	 * Each step adds to the job's key. Outputs that another job has saved meanwhile are left alone,
	 * though, since a third may be skipping its build on their account.
	 */
	if (kind_merges(planned->kind) || notes->was_hit || notes->has_saved || cache->commit_is_unsure)
		job->update = true;

	/* A key that is never saved is never an exact hit, and the command could then never be skipped. */
	job->only_if_changed =
		!job->overwrite && (notes->was_hit || cache->role == CACHE_SPARES_WORK ||
				    (planned->kind == KIND_OUTPUTS && !session->options->skip_on_hit));

	/* A package manager may have made the tree of the very files that it downloaded, so those go first.
	 */
	cache->turn = planned->kind == KIND_INSTALLED ? CACHE_TURN_SECOND : CACHE_TURN_FIRST;
}

void auto_prepare_save(struct session *session)
{
	for (size_t i = 0; i < session->caches.count; i++) {
		struct cache *cache = &session->caches.items[i];

		if (!cache->passed_over && !cache->trouble)
			prepare_save(session, cache, plan_find(&session->plan, cache->name));
	}
}

void auto_finish_save(struct session *session)
{
	for (size_t i = 0; i < session->caches.count; i++) {
		const struct cache *cache = &session->caches.items[i];
		struct planned *planned = plan_find(&session->plan, cache->name);
		bool is_saved = !cache->passed_over && cache->report.result == REPORT_SAVED;

		if (cache->trouble)
			continue;
		planned->notes.has_saved |= is_saved;
		planned->notes.is_final |=
			session->options->skip_on_hit && (is_saved || planned->notes.was_hit);
		planned->notes.is_closed = true;
		if (planned->notes.was_restored)
			steps_remember(&session->plan, planned);
	}
}

void auto_explain(const struct session *session, enum command command, const struct cache *cache)
{
	const struct planned *planned = plan_find(&session->plan, cache->name);
	bool lost_its_key = cache->report.result == REPORT_EXISTS && !cache->report.is_unchanged &&
			    planned->notes.was_restored && !planned->notes.was_hit;

	if (command == COMMAND_RESTORE && session->options->verbosity >= 0)
		nearest_log(cache);
	if (command == COMMAND_SAVE && lost_its_key && planned->kind == KIND_OUTPUTS &&
	    !session->options->variant)
		log_info("Another job saved %s while this one ran. If the two build differently, as the legs "
			 "of a matrix do, give each its own --variant",
			 cache->name);
}
