#include "cachepipe/command/run.h"

#include <string.h>

bool run_matched_own_key(const struct agent *agent, const struct cache *cache,
			 const struct restored *restored)
{
	return restored->matched_key && restored->matched_store == agent->store &&
	       (store_has(agent->store, STORE_ONE_OBJECT) || strcmp(restored->matched_key, cache->key) == 0);
}

/* An exact hit without files is most likely what a failed job left, so the work is still to be done. */
static bool was_hit_with_files(const struct task *task)
{
	return task->restore.report.result == REPORT_HIT && !task->restore.report.has_no_files;
}

const char *run_objection(const struct task *task, enum run_ending ending)
{
	static const char *const reasons[] = {
		[RUN_SUCCEEDED] = NULL,
		[RUN_FAILED] = "the command failed (--save-on-failure saves even so)",
		[RUN_FAILED_BUT_SAVES] = NULL,
		[RUN_INTERRUPTED] = "the command was interrupted",
		[RUN_NOT_STARTED] = "the command did not start",
		[RUN_SKIPPED] = "the hit was exact",
	};

	if (task->trouble)
		return "the cache could not be set up";

	/* Under --auto each step saves what it has added, after an exact hit too. */
	if (was_hit_with_files(task) && !task->save_request.update && !task->name)
		return "the hit was exact";
	return reasons[ending];
}

struct save_request run_save_request(const struct agent *agent, const struct task *task,
				     enum run_ending ending)
{
	struct save_request request = task->save_request;

	request.restored = task->restored;
	request.use_is_partial = ending != RUN_SUCCEEDED;

	/* A cache that lacks a PATH would keep the key taken, and every later run would meet it again. */
	if (task->restored.short_of_path && run_matched_own_key(agent, &task->cache, &task->restored))
		request.overwrite = true;

	/* An exact hit in a fallback store is not copied to the agent's own unless it has changed. */
	if (was_hit_with_files(task))
		request.only_if_changed = true;
	return request;
}
