#include "cli/commands/auto.h"

#include "cachepipe/job/missed.h"
#include "cli/output/log.h"
#include "cli/output/nearest.h"

bool auto_make_plan(struct session *session, struct error *error)
{
	const struct options *options = session->options;
	struct plan_request request = {
		.directory = options->directory,
		.config = options->config,
		.only = &options->only,
		.variant = options->variant,
		.command = options->program,
		.restores = options->command == COMMAND_RESTORE || options->command == COMMAND_RUN,
		.rewrites = options->yaml,
		.cancel = session->job.cancel,
		.warnings = &log_warnings,
	};

	return plan_make(&request, &session->plan, error);
}

void auto_warn_if_empty(const struct plan *plan)
{
	if (plan->count > 0)
		return;
	if (plan->file)
		log_warning("%s names no cache", plan->file);
	else if (plan->has_makefile)
		log_warning("found nothing to cache: say where make builds, in " PLAN_FILE
			    ", as in 'caches: [{preset: make, paths: [build]}]' (see man cachepipe-config)");
	else
		log_warning("found nothing to cache: there is no " PLAN_FILE
			    ", and no file that a preset knows (see man cachepipe-config)");
}

static struct job describe_job(const struct session *session, const struct planned *planned)
{
	struct job job = session->job;

	job.key = planned->key ? planned->key : "";
	job.fallbacks = planned->fallbacks;
	job.paths = planned->paths;
	job.excludes = planned->excludes;
	job.sources = planned->sources;
	job.not_sources = planned->other_paths;
	job.paths_are_optional = planned->paths_are_optional;
	job.clean = job.clean || planned->clean;
	job.update = job.update || planned->is_updated;

	/* A key that is never saved is never an exact hit, and --skip-on-hit would then never skip. */
	bool needs_key = session->options->skip_on_hit && !planned->is_outputs;

	job.only_if_changed = !needs_key && !job.overwrite;
	return job;
}

bool auto_add_caches(struct session *session, struct error *error)
{
	const struct plan *plan = &session->plan;

	auto_warn_if_empty(plan);
	for (const struct planned *planned = plan->items; planned < plan->items + plan->count; planned++) {
		if (planned->state == PLANNED_NEEDLESS || planned->state == PLANNED_LEFT_OUT) {
			log_info("Leaving out %s: %s", planned->name, planned->trouble.message);
			session->caches.lack_one |= planned->state == PLANNED_LEFT_OUT;
			continue;
		}

		struct job job = describe_job(session, planned);
		struct cache *cache = caches_add(&session->caches, planned->name, &job);

		if (!cache)
			return fail_memory(error);
		cache->trouble = planned->state == PLANNED_FAILED ? &planned->trouble : NULL;
		log_detail("Cache %s: %s", planned->name, planned->origin);
	}
	return true;
}

/* Whether another job with the same key might build something else. */
static bool may_need_variant(const struct session *session, const struct cache *cache)
{
	return plan_find(&session->plan, cache->name)->has_variant && !session->options->variant;
}

void auto_explain_restore(const struct session *session, const struct cache *cache)
{
	enum report_result result = cache->report.result;

	if (session->options->verbosity >= 0)
		nearest_log(cache);
	if (!cache->job.will_save && may_need_variant(session, cache))
		missed_note(&cache->job, result == REPORT_MISS || result == REPORT_FALLBACK);
}

void auto_prepare_save(struct session *session)
{
	for (size_t i = 0; i < session->caches.count; i++) {
		struct cache *cache = &session->caches.items[i];

		if (cache->passed_over)
			continue;

		const char *file =
			plan_outdated_by(plan_find(&session->plan, cache->name), cache->job.directory);

		if (file)
			log_info("Not saving %s: nothing was installed since %s changed", cache->name, file);
		cache->passed_over = file != NULL;
		if (!cache->job.will_save && !cache->trouble)
			cache->missed_key = missed_take(&cache->job);
	}
}

void auto_explain_save(const struct session *session, const struct cache *cache)
{
	if (cache->report.result == REPORT_EXISTS && cache->missed_key && may_need_variant(session, cache))
		log_info("Another job saved %s while this one ran. If the two build differently, as the legs "
			 "of a matrix do, give each its own --variant",
			 cache->name);
}
