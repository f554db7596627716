#include "cli/commands/auto.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/job/missed.h"
#include "cachepipe/project/key_parts.h"
#include "cli/output/log.h"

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
	job.only_if_changed = !session->options->skip_on_hit || planned->is_outputs;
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

struct nearest {
	char *key;
	unsigned distance;
	int64_t modified;
};

/* Of two as near, the newer wins. False if the store cannot say. */
static bool look_for_nearer(const struct cache *cache, struct store *store, struct nearest *nearest)
{
	struct store_listing listing = { 0 };
	struct error ignored;
	char *prefix = text_printf("%s.", cache->name);
	bool is_listed =
		prefix && store_list(store, prefix, &listing, cache->job.cancel, &ignored) == STORE_OK;

	for (size_t i = 0; is_listed && i < listing.count; i++) {
		struct store_object *object = &listing.items[i];
		unsigned distance = key_parts_distance(cache->job.key, object->key);
		bool is_newer = distance == nearest->distance && object->modified > nearest->modified;

		if (distance < nearest->distance || is_newer) {
			free(nearest->key);
			*nearest = (struct nearest){ object->key, distance, object->modified };
			object->key = NULL;
		}
	}
	store_listing_free(&listing);
	free(prefix);
	return is_listed;
}

static void log_difference(const char *key, const char *other, const char *what)
{
	struct buffer parts = { 0 };

	if (key_parts_describe(key, other, &parts) && parts.size > 0)
		log_info("  %s differs in %s", what, buffer_text(&parts));
	buffer_free(&parts);
}

static void explain_miss(const struct cache *cache)
{
	const struct job *job = &cache->job;
	struct nearest nearest = { .distance = UINT_MAX };
	bool is_listed = look_for_nearer(cache, job->store, &nearest);

	for (size_t i = 0; i < job->fallback_store_count; i++)
		if (!look_for_nearer(cache, job->fallback_stores[i], &nearest))
			is_listed = false;
	if (nearest.key && nearest.distance > 0) {
		log_info("  the nearest key is %s", nearest.key);
		log_difference(job->key, nearest.key, "it");
	} else if (!nearest.key && is_listed) {
		log_info("  no cache called %s has been saved yet", cache->name);
	}
	free(nearest.key);
}

/* Whether another job with the same key might build something else. */
static bool may_need_variant(const struct session *session, const struct cache *cache)
{
	return plan_find(&session->plan, cache->name)->has_variant && !session->options->variant;
}

void auto_explain_restore(const struct session *session, const struct cache *cache)
{
	enum report_result result = cache->report.result;

	if (result == REPORT_FALLBACK)
		log_difference(cache->job.key, cache->report.matched_key, "its key");
	else if (result == REPORT_MISS)
		explain_miss(cache);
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
