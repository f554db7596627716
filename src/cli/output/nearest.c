#include "cli/output/nearest.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/project/key_parts.h"
#include "cli/output/log.h"

struct nearest {
	char *key;
	unsigned distance;
	int64_t modified;
};

/* Takes the object's key if it is nearer, or as near and newer. */
static void consider(const struct cache *cache, struct store_object *object, struct nearest *nearest)
{
	unsigned distance = key_parts_distance(cache->job.key, object->key);
	bool is_newer = distance == nearest->distance && object->modified > nearest->modified;

	if (distance < nearest->distance || is_newer) {
		free(nearest->key);
		*nearest = (struct nearest){ object->key, distance, object->modified };
		object->key = NULL;
	}
}

static bool search_listing(const struct cache *cache, struct store *store, struct nearest *nearest)
{
	struct store_listing listing = { 0 };
	struct error ignored;
	char *prefix = text_printf("%s.", cache->name);
	bool ok = prefix && store_list(store, prefix, &listing, cache->job.cancel, &ignored) == STORE_OK;

	for (size_t i = 0; ok && i < listing.count; i++)
		consider(cache, &listing.items[i], nearest);
	store_listing_free(&listing);
	free(prefix);
	return ok;
}

/* A store that cannot list is offered the key with ever fewer parts. It sees only what this job may read. */
static void search_prefixes(const struct cache *cache, struct store *store, struct nearest *nearest)
{
	const char *key = cache->job.key;
	struct strings prefixes = { 0 };
	struct store_object object = { 0 };
	struct error ignored;
	bool ok = true;

	for (size_t length = strlen(key); ok && length > 0; length--)
		if (key[length - 1] == '.')
			ok = strings_addf(&prefixes, "%.*s", (int)length, key);
	if (ok && store_match(store, &prefixes, &object.key, cache->job.cancel, &ignored) == STORE_OK)
		consider(cache, &object, nearest);
	free(object.key);
	strings_free(&prefixes);
}

/* Whether all of the cache's keys in that store were seen. */
static bool look_for_nearer(const struct cache *cache, struct store *store, struct nearest *nearest)
{
	if (!store_has(store, STORE_MATCHES))
		return search_listing(cache, store, nearest);
	search_prefixes(cache, store, nearest);
	return false;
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

void nearest_log(const struct cache *cache)
{
	if (cache->report.result == REPORT_FALLBACK)
		log_difference(cache->job.key, cache->report.matched_key, "its key");
	else if (cache->report.result == REPORT_MISS)
		explain_miss(cache);
}
