#include "cli/output/nearest.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/project/difference.h"
#include "cachepipe/restore/inspect.h"
#include "cli/output/log.h"

struct nearest {
	char *key;
	struct store *store;
	unsigned distance;
	int64_t modified;
};

/* Takes the object's key if it is nearer, or as near and newer. */
static void consider(const struct task *task, struct store *store, struct store_object *object,
		     struct nearest *nearest)
{
	unsigned distance = difference_distance(task->cache.key, object->key);
	bool is_newer = distance == nearest->distance && object->modified > nearest->modified;

	if (distance < nearest->distance || is_newer) {
		free(nearest->key);
		*nearest = (struct nearest){ object->key, store, distance, object->modified };
		object->key = NULL;
	}
}

static bool search_listing(const struct agent *agent, const struct task *task, struct store *store,
			   struct nearest *nearest)
{
	struct store_listing listing = { 0 };
	struct error ignored;
	AUTO_FREE char *prefix = text_printf("%s.", task->name);
	bool ok = store_list(store, prefix, &listing, agent->cancel, &ignored) == STORE_OK;

	for (size_t i = 0; ok && i < listing.count; i++)
		consider(task, store, &listing.items[i], nearest);
	store_listing_free(&listing);
	return ok;
}

/* A store that cannot list is offered the key with ever fewer parts. It sees only what this job may read. */
static void search_prefixes(const struct agent *agent, const struct task *task, struct store *store,
			    struct nearest *nearest)
{
	const char *key = task->cache.key;
	struct strings prefixes = { 0 };
	struct store_object object = { 0 };
	struct error ignored;

	for (size_t length = strlen(key); length > 0; length--)
		if (key[length - 1] == '.')
			strings_addf(&prefixes, "%.*s", (int)length, key);
	if (store_match(store, &prefixes, &object.key, agent->cancel, &ignored) == STORE_OK)
		consider(task, store, &object, nearest);
	free(object.key);
	strings_free(&prefixes);
}

/* Whether all of the cache's keys in that store were seen. */
static bool look_for_nearer(const struct agent *agent, const struct task *task, struct store *store,
			    struct nearest *nearest)
{
	if (!store_has(store, STORE_MATCHES))
		return search_listing(agent, task, store, nearest);
	search_prefixes(agent, task, store, nearest);
	return false;
}

/* The facts of another key, as a new string; or NULL if they cannot be had. */
static char *fetch_facts(const struct agent *agent, struct store *store, const char *key)
{
	struct agent reader = agent_quiet(agent);
	const struct job job = { &reader, &(struct cache){ .key = key }, 1, &(struct job_progress){ 0 } };
	struct inspection inspection;
	struct report report;

	reader.store = store;
	reader.fallback_store_count = 0;

	struct restored found = inspect(&job, &(struct restore_request){ 0 }, &(struct inspect_listener){ 0 },
					&inspection, &report);
	char *facts = inspection.key_facts ? text_copy(inspection.key_facts) : NULL;

	inspect_free(&inspection);
	restored_free(&found);
	return facts;
}

static void log_difference(const struct agent *agent, const struct cache *cache, const char *other_key,
			   struct store *store, const char *what)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };
	AUTO_FREE char *facts =
		difference_needs_facts(cache->key, other_key) ? fetch_facts(agent, store, other_key) : NULL;

	difference_describe(cache->key, cache->key_facts, other_key, facts ? facts : "", &text);
	if (text.size > 0)
		log_info("  %s differs in %s", what, buffer_text(&text));
}

static void explain_miss(const struct agent *agent, const struct task *task)
{
	struct nearest nearest = { .distance = UINT_MAX };
	bool is_listed = look_for_nearer(agent, task, agent->store, &nearest);

	for (size_t i = 0; i < agent->fallback_store_count; i++)
		if (!look_for_nearer(agent, task, agent->fallback_stores[i], &nearest))
			is_listed = false;
	if (nearest.key && nearest.distance > 0) {
		log_detail("  the nearest key is %s", nearest.key);
		log_difference(agent, &task->cache, nearest.key, nearest.store, "the nearest cache");
	} else if (!nearest.key && is_listed) {
		log_info("  no cache called %s has been saved yet", task->name);
	}
	free(nearest.key);
}

void nearest_log(const struct agent *agent, const struct task *task)
{
	const struct report *report = &task->restore.report;

	if (report->result == REPORT_FALLBACK)
		log_difference(agent, &task->cache, task->restored.matched_key, task->restored.matched_store,
			       "it");
	else if (report->result == REPORT_MISS && !task->restored.kept_existing)
		explain_miss(agent, task);
}
