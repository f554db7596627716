/*
 * `store_list`: from pages of names to keys. A long key lies in up to four directories (see naming.h), so a
 * store may have thousands of those. The directories of one depth are listed at once.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/thread.h"
#include "store/driver.h"

#define CONNECTIONS 8

/* The names that one listing may go through, whether they are keys or not, and the directories among them. */
#define MOST_NAMES 10000000
#define MOST_DIRECTORIES 1000000

/* See `store_is_looping`. */
#define MOST_REPEATS 256

/* Names here are relative to the store. */
struct lister {
	struct call call;
	const char *prefix;
	bool filters;              /* As the driver said at the start, for it may learn better meanwhile. */
	struct object_name wanted; /* What the names that matter start with. */
	struct strings level;      /* The directories that are being listed. */

	pthread_mutex_t lock; /* Guards all below. */
	struct store_listing *listing;
	struct strings next_level;
	struct table directories;  /* The names of all that have been found. */
	struct table fingerprints; /* How often each has been seen. */
	size_t further_pages;      /* Those after the first of each directory. */
};

/* The listing of one directory. */
struct visit {
	struct lister *lister;
	const char *directory;
	uint64_t fingerprint;
	size_t subdirectories;
};

bool store_is_looping(struct table *fingerprints, uint64_t fingerprint)
{
	uint64_t *seen = fingerprint ? table_at(fingerprints, fingerprint, 0) : NULL;

	return seen && ++*seen > MOST_REPEATS;
}

static bool take_object(struct lister *lister, const char *name, const struct page_item *item,
			struct error *error)
{
	struct store_listing *listing = lister->listing;
	char key[KEY_LIMIT + 1];

	/* A store that filters is asked once for each way of writing a key, and nothing may count twice. */
	if (lister->filters && !text_starts_with(name, lister->wanted.text))
		return true;
	if (!store_key_of(lister->call.operation->store, name, key) || !text_starts_with(key, lister->prefix))
		return true;
	if (!array_grow(listing))
		return fail_memory(error);
	listing->items[listing->count++] = (struct store_object){ .key = text_copy(key),
								  .size = item->size,
								  .modified = item->modified };
	return true;
}

static bool take_long_key_directory(struct lister *lister, const char *name, struct error *error)
{
	const char *wanted = lister->wanted.text;

	if (!text_starts_with(name, wanted) && !text_starts_with(wanted, name))
		return true;

	uint64_t *is_found = table_at_name(&lister->directories, name, strlen(name));

	if (!is_found)
		return fail_memory(error);
	if (!*is_found)
		strings_add(&lister->next_level, name);
	*is_found = true;
	return lister->directories.count <= MOST_DIRECTORIES ||
	       fail(error, ERROR_FAILED,
		    "cannot list %s: it has more than %d directories (give a longer prefix)",
		    lister->call.operation->source, MOST_DIRECTORIES);
}

/* File systems keep their own things in these, such as .snapshot. */
static bool may_be_store(const char *name)
{
	return *name && *name != '.' && !strchr(name, '/') && strcmp(name, "lost+found") != 0;
}

static void take_top_directory(struct lister *lister, const struct page_item *item)
{
	struct store_listing *listing = lister->listing;

	if (lister->filters && !text_starts_with(item->name, lister->wanted.text))
		return;
	if (strcmp(item->name, NAMING_PACKS) == 0)
		listing->has_packs = true;
	else if (strcmp(item->name, NAMING_MARKS) == 0)
		listing->has_marks = true;
	else if (strcmp(item->name, NAMING_ENCRYPTED) == 0)
		listing->has_encrypted = true;
	else if (may_be_store(item->name) && !item->is_link)
		strings_add(&listing->nested, item->name);
}

static bool take_locked(const struct visit *visit, const struct page_item *item, struct error *error)
{
	struct lister *lister = visit->lister;
	struct object_name name;
	int length = snprintf(name.text, sizeof(name.text), "%s%s%s", visit->directory, item->name,
			      item->directory ? "/" : "");

	if (++lister->listing->names > MOST_NAMES)
		return fail(error, ERROR_FAILED,
			    "cannot list %s: it has more than %d objects (give a longer prefix)",
			    lister->call.operation->source, MOST_NAMES);
	if (length < 0 || (size_t)length >= sizeof(name.text))
		return true;
	if (!item->directory)
		return take_object(lister, name.text, item, error);
	if (naming_is_directory(item->name))
		return take_long_key_directory(lister, name.text, error);
	if (!*visit->directory)
		take_top_directory(lister, item);
	return true;
}

static bool take_item(void *context, const struct page_item *item, struct error *error)
{
	struct visit *visit = context;
	struct table_key hash = table_key_of(item->name, strlen(item->name));

	/* A sum does not depend on the order of the items. */
	visit->fingerprint += hash.high + (hash.low | 1) * (item->size + (uint64_t)item->modified);
	visit->subdirectories += item->directory && *item->name;
	pthread_mutex_lock(&visit->lister->lock);

	bool ok = take_locked(visit, item, error);

	pthread_mutex_unlock(&visit->lister->lock);
	return ok;
}

static enum store_result list_directory(struct lister *lister, const char *directory, struct error *error)
{
	const struct store *store = lister->call.operation->store;
	const char *rest = lister->wanted.text + strnlen(lister->wanted.text, strlen(directory));
	AUTO_FREE char *path = text_printf("%s%s", store->directory, directory);
	AUTO_FREE char *segment = text_copy_part(rest, strcspn(rest, "/"));
	struct visit visit = { .lister = lister, .directory = directory };
	struct page_walk walk = { .fetch = store->backend->driver->list,
				  .take = take_item,
				  .context = &visit };
	const struct call call = call_aside(&lister->call, error);
	enum store_result result = page_walk(&walk, &call, path, segment);
	uint64_t fingerprint =
		store_has(store, STORE_MAY_ALIAS) && visit.subdirectories > 1 ? visit.fingerprint : 0;

	pthread_mutex_lock(&lister->lock);

	bool is_looping = store_is_looping(&lister->fingerprints, fingerprint);
	bool is_endless = walk.pages > 1 && (lister->further_pages += walk.pages - 1) > PAGE_WALK_LIMIT;

	if (!*directory)
		lister->listing->fingerprint = fingerprint;
	pthread_mutex_unlock(&lister->lock);
	if (result != STORE_OK || !(is_looping || is_endless))
		return result;
	if (is_looping)
		error_set(error, ERROR_FAILED, "cannot list %s: " STORE_LOOP_ADVICE, store->name);
	else
		error_set(error, ERROR_FAILED, "cannot list %s: its directories have more than %d pages",
			  store->name, PAGE_WALK_LIMIT);
	return STORE_FAILED;
}

static bool list_some(void *context, size_t first, size_t end, struct error *error)
{
	struct lister *lister = context;

	for (size_t i = first; i < end; i++) {
		enum store_result result = list_directory(lister, lister->level.items[i], error);

		if (result == STORE_MISSING)
			return fail(error, ERROR_FAILED,
				    "cannot list %s: the server does not list its directory %s",
				    lister->call.operation->source, lister->level.items[i]);
		if (result != STORE_OK)
			return false;
	}
	return true;
}

static enum store_result list_tree(struct lister *lister)
{
	struct call *call = &lister->call;
	enum store_result result = list_directory(lister, "", call->error);

	while (result == STORE_OK && lister->next_level.count > 0) {
		lister->level = lister->next_level;
		lister->next_level = (struct strings){ 0 };
		if (!thread_loop(lister->level.count, 1, CONNECTIONS, call->cancel, list_some, lister,
				 call->error))
			result = STORE_FAILED;
		strings_free(&lister->level);
	}
	strings_free(&lister->next_level);
	table_free(&lister->directories);
	table_free(&lister->fingerprints);
	return result;
}

enum store_result store_list(struct store *store, const char *prefix, struct store_listing *listing,
			     struct cancel *cancel, struct error *error)
{
	struct operation operation;
	struct lister lister = {
		.call = { .operation = &operation, .cancel = cancel, .error = error },
		.prefix = prefix,
		.filters = backend_has(store->backend, DRIVER_FILTERS),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.listing = listing,
	};
	struct object_name prefixes[2];
	size_t count = naming_prefixes(prefix, prefixes);
	enum store_result result = STORE_OK;

	*listing = (struct store_listing){ 0 };
	if (!store_has(store, STORE_LISTS))
		return STORE_MISSING;
	if (!operation_start(&operation, store, NULL, "list", SPAN_METADATA, error))
		return STORE_FAILED;

	/* A store that cannot filter shows the simple keys while it is searched for the others. */
	for (size_t i = count == 2 && !lister.filters; result == STORE_OK && i < count; i++) {
		lister.wanted = prefixes[i];
		result = list_tree(&lister);
	}
	operation_finish(&operation, result == STORE_FAILED ? error : NULL);
	pthread_mutex_destroy(&lister.lock);
	if (result != STORE_OK)
		store_listing_free(listing);
	return result;
}

void store_listing_free(struct store_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->items[i].key);
	free(listing->items);
	strings_free(&listing->nested);
	*listing = (struct store_listing){ 0 };
}
