#include "command/survey.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/job/stored_archive.h"
#include "cachepipe/store/marks.h"

/* More failures than this are the store's, not an object's. */
#define TOLERATED_FAILURES 8

bool survey_tolerate(struct survey *survey, const struct error *error)
{
	if (cancel_raised(survey->agent->cancel) || ++survey->failures > TOLERATED_FAILURES)
		return false;
	warning(survey->agent->warnings, "%s", error->message);
	return true;
}

static bool add_keys(struct survey *survey, const struct listed_store *listed, const char *prefix,
		     struct error *error)
{
	for (size_t i = 0; i < listed->keys.count; i++) {
		const struct store_object *object = &listed->keys.items[i];
		struct surveyed_key key = { .store = listed->store,
					    .object = object,
					    .last_use = object->modified,
					    .is_under_prefix = text_starts_with(object->key, prefix),
					    .first_twin = survey->keys.count };
		struct mark_name name;

		if (listed->marks.count > 0) {
			if (!marks_name_of(object->key, &name, error))
				return false;
			key.mark = catalog_find(&listed->marks, name.text);
		}
		if (key.mark && key.last_use != 0 && key.mark->modified > key.last_use)
			key.last_use = key.mark->modified;
		*array_add(&survey->keys) = key;
	}
	return true;
}

static int by_name_and_time(const void *left, const void *right)
{
	const struct store_object *a = left, *b = right;
	int order = strcmp(a->key, b->key);

	return order ? order : (a->modified > b->modified) - (a->modified < b->modified);
}

static void add_packs(struct survey *survey, const struct catalog *catalog)
{
	AUTO_FREE struct store_object *copies = memory_new(catalog_packs(catalog).count + 1, sizeof(*copies));
	bool may_alias = store_has(survey->agent->store, STORE_MAY_ALIAS);
	size_t count = 0;

	for (size_t i = 0; i < catalog->count; i++)
		for (size_t j = 0; j < catalog->items[i].packs.count; j++)
			copies[count++] = catalog->items[i].packs.items[j];
	qsort(copies, count, sizeof(*copies), by_name_and_time);
	for (size_t i = 0; i < count; i++) {
		bool is_new = i == 0 || strcmp(copies[i - 1].key, copies[i].key) != 0;
		bool is_twin = !is_new && may_alias && copies[i - 1].modified == copies[i].modified;

		if (is_new)
			array_add(&survey->packs)->name = copies[i].key;
		if (!is_twin)
			survey->packs.items[survey->packs.count - 1].bytes += copies[i].size;
	}
}

bool survey_open(struct survey *survey, const struct agent *agent, const struct catalog *catalog,
		 const char *prefix, struct error *error)
{
	*survey = (struct survey){ .agent = agent };
	for (size_t i = 0; i < catalog->count; i++)
		if (!add_keys(survey, &catalog->items[i], prefix, error))
			return false;
	add_packs(survey, catalog);
	return true;
}

void survey_close(struct survey *survey)
{
	for (size_t i = 0; i < survey->keys.count; i++)
		free(survey->keys.items[i].packs.items);
	free(survey->keys.items);
	free(survey->packs.items);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct known_pack *)a)->name, ((const struct known_pack *)b)->name);
}

const struct known_pack *survey_find_pack(const struct survey *survey, const char *name)
{
	const struct known_pack wanted = { .name = name };

	if (survey->packs.count == 0)
		return NULL;
	return bsearch(&wanted, survey->packs.items, survey->packs.count, sizeof(wanted), by_name);
}

static bool note_packs(const struct survey *survey, struct surveyed_key *key, const struct header *header,
		       struct error *error)
{
	struct pack_set set = { 0 };
	bool ok = manifest_packs_of(header, &set, error);

	for (size_t i = 0; ok && i < set.packs.count; i++) {
		const struct known_pack *pack = survey_find_pack(survey, set.packs.items[i].name);

		if (pack)
			*array_add(&key->packs) = (size_t)(pack - survey->packs.items);
	}
	pack_set_free(&set);
	key->has_unknown_packs = !ok;
	return ok;
}

static bool read_packs(const struct survey *survey, struct surveyed_key *key, struct stored_archive *archive,
		       struct error *error)
{
	if (!stored_archive_read_header(archive, error) || !note_packs(survey, key, &archive->header, error))
		return false;
	if (key->wanted != READ_MANIFEST || !stored_archive_is_incremental(archive))
		return true;
	if (!stored_archive_read_manifest(archive, error))
		return false;
	key->restore_bytes += manifest_fetch_size(&archive->manifest);
	return true;
}

/* A listing may lack a size or a time, and its time may be finer than a download's. */
static bool is_newer(const struct store_version *version, const struct store_object *listed)
{
	bool has_sizes = listed->size != 0 && version->size != STORE_UNSIZED;

	return (has_sizes && version->size != listed->size) ||
	       (listed->modified != 0 && version->modified > listed->modified);
}

static bool examine(const struct survey *survey, struct surveyed_key *key, struct error *error)
{
	const struct agent *agent = survey->agent;
	struct spill spill = { .directory = agent->spill_directory, .limit = agent->spill_limit };
	struct ledger ledger;
	struct error damage;
	CLEANUP(stored_archive_close)
	struct stored_archive archive = {
		.store = key->store,
		.key = key->object->key,
		.trust = &agent->trust,
		.budget = { .memory = 4 * MIB, .connections = 1, .spill = &spill },
		.cancel = agent->cancel,
		.ledger = &ledger,
	};

	ledger_start(&ledger);

	enum store_result result =
		download_open(key->store, archive.key, &archive.download, agent->cancel, &ledger, error);

	if (result == STORE_MISSING)
		key->finding = FINDING_GONE;
	if (result != STORE_OK)
		return result == STORE_MISSING;

	/* In an encrypted store, an object that cannot be decrypted is a damaged one of ours. */
	bool is_damaged = store_is_encrypted(key->store) && !download_check(archive.download, &damage);

	key->finding = is_damaged || stored_archive_is_ours(&archive) ? FINDING_OURS : FINDING_FOREIGN;
	key->version = *download_version(archive.download);
	key->is_newer_than_listed = is_newer(&key->version, key->object);
	key->restore_bytes = key->object->size;

	/* An archive whose header makes no sense may still be counted and removed, so that is no failure. */
	if (key->finding == FINDING_OURS && survey->packs.count > 0) {
		key->has_unknown_packs = true;
		if (!read_packs(survey, key, &archive, &damage) && key->wanted == READ_MANIFEST)
			warning(survey->agent->warnings, "cannot count the packs of %s: %s", key->object->key,
				damage.message);
	}
	return true;
}

static bool examine_some(void *context, size_t first, size_t end, struct error *error)
{
	struct survey *survey = context;

	for (struct surveyed_key *key = survey->keys.items + first; key < survey->keys.items + end; key++)
		if (key->wanted != READ_NOTHING && !examine(survey, key, error) &&
		    !survey_tolerate(survey, error))
			return false;
	return true;
}

static int compare_identities(const struct surveyed_key *a, const struct surveyed_key *b)
{
	int order = by_name_and_time(a->object, b->object);

	if (order == 0)
		order = (a->object->size > b->object->size) - (a->object->size < b->object->size);
	return order ? order : strcmp(a->version.tag, b->version.tag);
}

static int by_identity(const void *left, const void *right)
{
	const struct surveyed_key *a = *(struct surveyed_key *const *)left,
				  *b = *(struct surveyed_key *const *)right;
	int order = compare_identities(a, b);

	return order ? order : (a > b) - (a < b);
}

static void find_twins(struct survey *survey)
{
	size_t count = survey->keys.count;
	AUTO_FREE struct surveyed_key **order = memory_new(count + 1, sizeof(struct surveyed_key *));

	for (size_t i = 0; i < count; i++)
		order[i] = &survey->keys.items[i];
	qsort(order, count, sizeof(struct surveyed_key *), by_identity);
	for (size_t i = 1; i < count; i++)
		if (compare_identities(order[i - 1], order[i]) == 0)
			order[i]->first_twin = order[i - 1]->first_twin;
}

bool survey_examine(struct survey *survey, struct error *error)
{
	const struct agent *agent = survey->agent;

	if (!thread_loop(survey->keys.count, 1, catalog_connections(agent), agent->cancel, examine_some,
			 survey, error))
		return false;
	if (store_has(agent->store, STORE_MAY_ALIAS))
		find_twins(survey);
	return true;
}
