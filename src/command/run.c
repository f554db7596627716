#include "cachepipe/command/run.h"

#include <string.h>

bool run_matched_own_key(const struct job *job, const struct report *report)
{
	return report->matched_key && report->matched_store == job->store &&
	       (store_has(job->store, STORE_ONE_OBJECT) || strcmp(report->matched_key, job->key) == 0);
}

/* An exact hit without files is most likely what a failed job left, so the work is still to be done. */
static bool is_complete(const struct report *restored)
{
	return restored->result == REPORT_HIT && !restored->has_no_files;
}

static const char *objection(const struct cache *cache, enum run_ending ending)
{
	static const char *const reasons[] = {
		[RUN_SUCCEEDED] = NULL,
		[RUN_FAILED] = "the command failed (--save-on-failure saves even so)",
		[RUN_INTERRUPTED] = "the command was interrupted",
		[RUN_NOT_STARTED] = "the command did not start",
		[RUN_SKIPPED] = "the hit was exact",
	};

	if (cache->trouble)
		return "the cache could not be set up";

	/* Under --auto each step saves what it has added, after an exact hit too. */
	if (is_complete(&cache->report) && !cache->job.update && !cache->name)
		return "the hit was exact";
	return reasons[ending];
}

/* Left in place, such a cache would keep the key taken, and every later run would meet it again. */
static bool key_lacks_a_path(const struct cache *cache)
{
	const struct report *restored = &cache->report;

	return restored->short_of_path && run_matched_own_key(&cache->job, restored);
}

/* The save leans on what was restored, and never on a cache that the restore had to pass over. */
static void pass_on_origin(struct cache *cache)
{
	const struct report *restored = &cache->report;
	struct job *job = &cache->job;
	bool matched = restored->result == REPORT_HIT || restored->result == REPORT_FALLBACK;

	job->follows_restore = !job->lookup_only && !cache->passed_over &&
			       (restored->transferred || !restored->kept_existing);
	if (matched && restored->transferred) {
		job->restored_key = text_copy(restored->matched_key);
		job->restored_store = (struct store *)restored->matched_store;
	}

	/* An exact hit in a fallback store is not copied to the job's own unless it has changed. */
	if (is_complete(restored))
		job->only_if_changed = true;
}

const char *run_prepare_save(struct cache *cache, enum run_ending ending)
{
	const char *reason = objection(cache, ending);

	cache->job.key_is_suspect = cache->report.own_key_is_bad;
	if (key_lacks_a_path(cache))
		cache->job.overwrite = true;
	pass_on_origin(cache);
	cache->passed_over = reason != NULL;
	return reason;
}
