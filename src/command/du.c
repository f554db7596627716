#include "cachepipe/command/du.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "cachepipe/key/auto_key.h"
#include "command/survey.h"

/* A key under the prefix, and the cache that it belongs to. */
struct member {
	struct surveyed_key *key;
	const char *store; /* Empty unless each store's caches are counted apart. */
	char *name;
	bool is_automatic;
};

/* Who names a pack. */
struct pack_users {
	size_t row; /* The last row that does, plus 1. */
	bool is_named, is_shared;
};

static int compare_caches(const struct member *a, const struct member *b)
{
	int order = strcmp(a->store, b->store);

	if (order == 0)
		order = strcmp(a->name, b->name);
	return order ? order : a->is_automatic - b->is_automatic;
}

/* Of two keys that are as old, the greater is the newer, as it is for a fallback. */
static int by_cache_newest_first(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	const struct store_object *first = a->key->object, *second = b->key->object;
	int order = compare_caches(a, b);

	if (order == 0)
		order = (first->modified < second->modified) - (first->modified > second->modified);
	return order ? order : strcmp(second->key, first->key);
}

static bool is_newest(const struct member *members, size_t index)
{
	return index == 0 || compare_caches(&members[index - 1], &members[index]) != 0;
}

/* Fills in `members`, cache by cache, and returns their number. */
static size_t list_members(struct survey *survey, bool recursive, struct member *members)
{
	size_t count = 0;

	for (size_t i = 0; i < survey->keys.count; i++) {
		struct surveyed_key *key = &survey->keys.items[i];

		if (!key->is_under_prefix)
			continue;

		char *name = auto_key_name(key->object->key);

		members[count++] = (struct member){ .key = key,
						    .store = recursive ? store_name(key->store) : "",
						    .name = name ? name : text_copy(key->object->key),
						    .is_automatic = name != NULL };
	}
	qsort(members, count, sizeof(*members), by_cache_newest_first);
	return count;
}

/* Without packs, the listing tells all. With them, a key outside the prefix may share some. */
static bool examine(struct survey *survey, const struct member *members, size_t count, struct error *error)
{
	if (survey->packs.count == 0)
		return true;
	for (size_t i = 0; i < survey->keys.count; i++)
		survey->keys.items[i].wanted = READ_HEADER;
	for (size_t i = 0; i < count; i++)
		if (is_newest(members, i))
			members[i].key->wanted = READ_MANIFEST;
	return survey_examine(survey, error);
}

static void add_key(struct du *du, const struct surveyed_key *key, struct pack_users *users)
{
	struct du_row *row = &du->items[du->count - 1];

	row->keys++;
	row->stored_bytes += key->object->size;
	if (key->last_use > row->used)
		row->used = key->last_use;
	for (size_t i = 0; i < key->packs.count; i++) {
		struct pack_users *pack = &users[key->packs.items[i]];

		pack->is_shared |= pack->is_named && pack->row != du->count;
		pack->is_named = true;
		pack->row = du->count;
	}
}

static void add_rows(struct du *du, const struct survey *survey, const struct member *members, size_t count)
{
	AUTO_FREE struct pack_users *users = memory_new(survey->packs.count + 1, sizeof(*users));

	for (size_t i = 0; i < survey->keys.count; i++) {
		const struct surveyed_key *key = &survey->keys.items[i];

		for (size_t j = 0; !key->is_under_prefix && j < key->packs.count; j++)
			users[key->packs.items[j]].is_named = true;
	}
	for (size_t i = 0; i < count; i++) {
		const struct surveyed_key *key = members[i].key;

		if (is_newest(members, i))
			*array_add(du) =
				(struct du_row){ .store = key->store,
						 .name = text_copy(members[i].name),
						 .restore_bytes = most(key->restore_bytes, key->object->size),
						 .saved = key->object->modified };
		add_key(du, key, users);
	}
	for (size_t i = 0; i < survey->packs.count; i++) {
		uint64_t bytes = survey->packs.items[i].bytes;

		if (users[i].is_shared)
			tally_add(&du->shared_packs, bytes);
		else if (users[i].row > 0)
			du->items[users[i].row - 1].stored_bytes += bytes;
		else if (!users[i].is_named)
			tally_add(&du->unnamed_packs, bytes);
	}
}

static bool measure(struct du *du, struct survey *survey, bool recursive, struct error *error)
{
	AUTO_FREE struct member *members = memory_new(survey->keys.count + 1, sizeof(*members));
	size_t count = list_members(survey, recursive, members);
	bool ok = examine(survey, members, count, error);

	if (ok && survey->failures > 0)
		ok = fail(error, ERROR_FAILED, "cannot measure %s: %u of its objects could not be read",
			  store_name(survey->agent->store), (unsigned)survey->failures);
	if (ok)
		add_rows(du, survey, members, count);
	for (size_t i = 0; i < count; i++)
		free(members[i].name);
	return ok;
}

bool du_measure(const struct agent *agent, const char *prefix, bool recursive, struct du *du,
		struct error *error)
{
	const struct catalog_request all = {
		.prefix = "", .recursive = recursive, .wants_packs = true, .wants_marks = true
	};
	struct survey survey;

	*du = (struct du){ 0 };
	if (!catalog_list(agent, &all, &du->catalog, error) || !catalog_check_whole(&du->catalog, error))
		return false;

	bool ok = survey_open(&survey, agent, &du->catalog, prefix, error) &&
		  measure(du, &survey, recursive, error);

	survey_close(&survey);
	return ok;
}

void du_free(struct du *du)
{
	for (size_t i = 0; i < du->count; i++)
		free(du->items[i].name);
	free(du->items);
	catalog_free(&du->catalog);
}
