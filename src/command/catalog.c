#include "cachepipe/command/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/incremental/pack.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/key/key.h"
#include "cachepipe/store/marks.h"

#define DEFAULT_CONNECTIONS 8

/* A server that follows symbolic links can show directories without end. */
#define DEEPEST_STORE 16
#define MOST_STORES 100000
#define MOST_NESTED_OBJECTS 10000000

char *catalog_prefix(const struct agent *agent, const char *template, struct error *error)
{
	if (strcmp(template, "-") != 0 && store_is_location(template)) {
		error_set(error, ERROR_USAGE,
			  "PREFIX is the start of a key, not a URL (name the store with --store)");
		return NULL;
	}

	struct key_context context = { .directory = agent->directory,
				       .cancel = agent->cancel,
				       .warnings = agent->warnings };
	char *prefix = *template ? key_expand(template, &context, error) : text_copy("");

	key_context_free(&context);
	return prefix;
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct store_object *)a)->key, ((const struct store_object *)b)->key);
}

const struct store_object *catalog_find(const struct store_listing *listing, const char *name)
{
	const struct store_object wanted = { .key = (char *)name };

	return listing->count > 0 ? bsearch(&wanted, listing->items, listing->count, sizeof(wanted), by_key)
				  : NULL;
}

unsigned catalog_connections(const struct agent *agent)
{
	return agent->connections ? agent->connections : DEFAULT_CONNECTIONS;
}

static bool list(const struct agent *agent, struct store *store, const char *prefix,
		 struct store_listing *listing, struct error *error)
{
	enum store_result result = store_list(store, prefix, listing, agent->cancel, error);

	if (result == STORE_MISSING)
		return fail(error, ERROR_FAILED, "cannot list %s: %s", store_name(store),
			    store_limitation(store));
	if (result == STORE_OK && listing->count > 0)
		qsort(listing->items, listing->count, sizeof(*listing->items), by_key);
	return result == STORE_OK;
}

/* Packs and marks are named by so many hexadecimal digits. Anything else among them is someone else's. */
static bool list_part(const struct agent *agent, struct store *part, size_t digits,
		      struct store_listing *listing, struct error *error)
{
	size_t kept = 0;

	if (!list(agent, part, "", listing, error))
		return false;
	for (size_t i = 0; i < listing->count; i++) {
		char *name = listing->items[i].key;

		if (strspn(name, "0123456789abcdef") == digits && name[digits] == '\0')
			listing->items[kept++] = listing->items[i];
		else
			free(name);
	}
	listing->count = kept;
	return true;
}

static void keep_prefix(struct store_listing *listing, const char *prefix)
{
	size_t kept = 0;

	for (size_t i = 0; i < listing->count; i++) {
		if (text_starts_with(listing->items[i].key, prefix))
			listing->items[kept++] = listing->items[i];
		else
			free(listing->items[i].key);
	}
	listing->count = kept;
}

static bool list_store(const struct agent *agent, const struct catalog_request *request,
		       struct listed_store *listed, struct error *error)
{
	/* Only a listing with no prefix is sure to show the directories. */
	const char *prefix = request->recursive ? "" : request->prefix;
	struct error ignored;

	if (!list(agent, listed->store, prefix, &listed->keys, error))
		return false;
	keep_prefix(&listed->keys, request->prefix);
	if (request->wants_marks && listed->keys.has_marks &&
	    !list_part(agent, store_marks(listed->store), MARK_NAME_LENGTH, &listed->marks, error))
		return false;
	if (request->wants_packs && listed->keys.has_packs)
		return list_part(agent, store_packs(listed->store), PACK_NAME_LENGTH, &listed->packs, error);

	/* There may be packs all the same, or a policy that allows no listing but that of the prefix. */
	if (request->wants_packs && *prefix)
		(void)list_part(agent, store_packs(listed->store), PACK_NAME_LENGTH, &listed->packs,
				&ignored);
	return true;
}

static void free_listings(struct listed_store *listed)
{
	store_listing_free(&listed->keys);
	store_listing_free(&listed->packs);
	store_listing_free(&listed->marks);
}

/* The stores of one depth, which are listed at once. */
struct level {
	const struct agent *agent;
	const struct catalog_request *request;
	struct catalog *catalog;
	size_t first;

	/* The limits count over all depths. */
	pthread_mutex_t lock; /* Guards those below. */
	struct table fingerprints;
	size_t objects;
};

static bool check_limits(struct level *level, const struct listed_store *listed, struct error *error)
{
	const char *name = store_name(level->agent->store);

	pthread_mutex_lock(&level->lock);

	bool is_looping = store_is_looping(&level->fingerprints, listed->keys.fingerprint);
	size_t objects = level->objects += listed->keys.names + listed->packs.names + listed->marks.names;

	pthread_mutex_unlock(&level->lock);
	if (is_looping)
		return fail(error, ERROR_FAILED, "cannot list the stores nested in %s: " STORE_LOOP_ADVICE,
			    name);
	return objects <= MOST_NESTED_OBJECTS ||
	       fail(error, ERROR_FAILED,
		    "cannot list the stores nested in %s: they hold more than %d objects", name,
		    MOST_NESTED_OBJECTS);
}

static bool fill_nested(void *context, size_t first, size_t end, struct error *error)
{
	struct level *level = context;

	for (size_t i = first; i < end; i++) {
		struct listed_store *listed = &level->catalog->items[level->first + i];

		if (list_store(level->agent, level->request, listed, error)) {
			if (!check_limits(level, listed, error))
				return false;
			continue;
		}
		if (cancel_raised(level->agent->cancel))
			return false;
		warning(level->agent->warnings, "%s", error->message);
		level->catalog->unlisted++;
		free_listings(listed);
	}
	return true;
}

static bool add_nested(struct catalog *catalog, size_t parent, struct error *error)
{
	const struct listed_store outer = catalog->items[parent];

	if (outer.keys.nested.count > 0 && outer.depth == DEEPEST_STORE)
		return fail(error, ERROR_FAILED, "cannot list %s: stores are nested more than %d deep",
			    store_name(outer.store), DEEPEST_STORE);
	if (catalog->count + outer.keys.nested.count > MOST_STORES)
		return fail(error, ERROR_FAILED, "cannot list %s: more than %d stores are nested in it",
			    store_name(catalog->items[0].store), MOST_STORES);
	for (size_t i = 0; i < outer.keys.nested.count; i++)
		*array_add(catalog) = (struct listed_store){ .store = store_open_nested(
								     outer.store, outer.keys.nested.items[i]),
							     .depth = outer.depth + 1 };
	return true;
}

static int by_store(const void *a, const void *b)
{
	return strcmp(store_name(((const struct listed_store *)a)->store),
		      store_name(((const struct listed_store *)b)->store));
}

static bool list_nested(const struct agent *agent, const struct catalog_request *request,
			struct catalog *catalog, struct error *error)
{
	struct level level = {
		.agent = agent, .request = request, .catalog = catalog, .lock = PTHREAD_MUTEX_INITIALIZER
	};
	bool ok = true;

	for (size_t parent = 0; ok && parent < catalog->count;) {
		for (level.first = catalog->count; ok && parent < level.first; parent++)
			ok = add_nested(catalog, parent, error);
		if (ok)
			ok = thread_loop(catalog->count - level.first, 1, catalog_connections(agent),
					 agent->cancel, fill_nested, &level, error);
	}
	table_free(&level.fingerprints);
	pthread_mutex_destroy(&level.lock);
	qsort(catalog->items, catalog->count, sizeof(*catalog->items), by_store);
	return ok;
}

static bool list_in_clear(const struct agent *agent, const struct catalog_request *request,
			  struct catalog *catalog, struct error *error)
{
	array_add(catalog)->store = store_share(store_in_clear(agent->store));
	if (!list_store(agent, request, &catalog->items[0], error))
		return false;
	if (request->recursive)
		return list_nested(agent, request, catalog, error);
	catalog->passed_over = catalog->items[0].keys.nested.count;
	return true;
}

/* Adds the encrypted stores within `outer` that the request is for, and does not list them yet. */
static bool add_encrypted(const struct agent *agent, const struct catalog_request *request,
			  const struct listed_store *outer, struct catalog *catalog, struct error *error)
{
	const struct age_identities *identities = &agent->encryption.identities;
	CLEANUP(strings_free) struct strings own = { 0 }, found = { 0 };
	const struct strings *fingerprints = request->of_other_identities ? &found : &own;

	for (size_t i = 0; i < identities->count; i++)
		strings_add(&own, identities->items[i].fingerprint);
	if (request->of_other_identities &&
	    store_list_encrypted(outer->store, &found, agent->cancel, error) == STORE_FAILED)
		return false;
	for (size_t i = 0; i < fingerprints->count; i++) {
		if (request->of_other_identities && strings_have(&own, found.items[i]))
			continue;

		struct store *store = store_open_encrypted(outer->store, identities, fingerprints->items[i]);

		*array_add(catalog) = (struct listed_store){ .store = store, .depth = outer->depth };
	}
	return true;
}

/*
 * The encrypted stores lie within the named one and, if the request is recursive, within those nested in it.
 */
static bool list_encrypted(const struct agent *agent, const struct catalog_request *request,
			   struct catalog *catalog, struct error *error)
{
	const struct catalog_request directories = { .prefix = "", .recursive = true };
	const struct listed_store named = { .store = store_in_clear(agent->store) };
	CLEANUP(catalog_free) struct catalog clear = { 0 };

	if (!add_encrypted(agent, request, &named, catalog, error))
		return false;

	struct level nested = {
		.agent = agent, .request = request, .catalog = catalog, .lock = PTHREAD_MUTEX_INITIALIZER
	};

	for (; nested.first < catalog->count; nested.first++)
		if (!list_store(agent, request, &catalog->items[nested.first], error))
			return false;
	if (request->recursive && !list_in_clear(agent, &directories, &clear, error))
		return false;
	catalog->unlisted = clear.unlisted;
	for (size_t i = 1; i < clear.count; i++)
		if (clear.items[i].keys.has_encrypted &&
		    !add_encrypted(agent, request, &clear.items[i], catalog, error))
			return false;

	bool ok = thread_loop(catalog->count - nested.first, 1, catalog_connections(agent), agent->cancel,
			      fill_nested, &nested, error);

	table_free(&nested.fingerprints);
	pthread_mutex_destroy(&nested.lock);
	if (catalog->count > 0)
		qsort(catalog->items, catalog->count, sizeof(*catalog->items), by_store);
	return ok;
}

bool catalog_list(const struct agent *agent, const struct catalog_request *request, struct catalog *catalog,
		  struct error *error)
{
	*catalog = (struct catalog){ .name = store_name(store_in_clear(agent->store)) };
	if (request->of_other_identities || store_is_encrypted(agent->store))
		return list_encrypted(agent, request, catalog, error);
	return list_in_clear(agent, request, catalog, error);
}

bool catalog_has_encrypted(const struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->count; i++)
		if (catalog->items[i].keys.has_encrypted)
			return true;
	return false;
}

bool catalog_check_whole(const struct catalog *catalog, struct error *error)
{
	return catalog->unlisted == 0 ||
	       fail(error, ERROR_FAILED, "cannot list %u of the stores nested in %s",
		    (unsigned)catalog->unlisted, catalog->name);
}

struct tally catalog_packs(const struct catalog *catalog)
{
	struct tally packs = { 0 };

	for (size_t i = 0; i < catalog->count; i++)
		for (size_t j = 0; j < catalog->items[i].packs.count; j++)
			tally_add(&packs, catalog->items[i].packs.items[j].size);
	return packs;
}

void catalog_free(struct catalog *catalog)
{
	for (size_t i = catalog->count; i-- > 0;) {
		free_listings(&catalog->items[i]);
		store_close(catalog->items[i].store);
	}
	free(catalog->items);
	*catalog = (struct catalog){ 0 };
}

/* Sets `found` if the key was there. */
static bool remove_from(const struct agent *agent, struct store *store, const char *key, bool *found,
			struct error *error)
{
	struct store_object object;
	enum store_result result = STORE_OK;

	/* S3 answers a DELETE alike whether or not the key was there. A presigned URL allows only the one. */
	if (!store_has(store, STORE_ONE_OBJECT) && !store_has(store, STORE_IMMUTABLE))
		result = store_stat(store, key, &object, agent->cancel, error);
	if (result == STORE_OK)
		result = store_remove(store, key, agent->cancel, error);
	*found |= result == STORE_OK;
	return result != STORE_FAILED;
}

bool catalog_remove(const struct agent *agent, const char *key, bool *found, struct error *error)
{
	const struct age_identities *identities = &agent->encryption.identities;

	*found = false;

	bool ok = remove_from(agent, agent->store, key, found, error);

	for (size_t i = 1; ok && i < identities->count && !store_has(agent->store, STORE_ONE_OBJECT); i++) {
		struct store *store = store_open_encrypted(store_in_clear(agent->store), identities,
							   identities->items[i].fingerprint);

		ok = remove_from(agent, store, key, found, error);
		store_close(store);
	}
	return ok;
}
