/* `store_list`: from pages of names, and the directories of long keys among them, to keys. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/driver.h"

struct search {
	struct call call;
	struct page_walk walk;
	const char *prefix;
	bool filters; /* As the driver said at the start, for it may learn better meanwhile. */
	struct store_listing *listing;

	/* Names here are relative to the store. */
	struct object_name wanted;  /* What the names that matter start with. */
	const char *current;        /* The directory that is being listed. */
	struct strings directories; /* Those of long keys. */
};

/* All of these return false for lack of memory. */

static bool take_object(struct search *search, const char *name, const struct page_item *item)
{
	const struct operation *operation = search->call.operation;
	struct store_listing *listing = search->listing;
	char key[KEY_LIMIT + 1];

	/* A store that filters is asked once for each way of writing a key, and nothing may count twice. */
	if (search->filters && !text_starts_with(name, search->wanted.text))
		return true;
	if (!store_key_of(operation->store, name, key) || !text_starts_with(key, search->prefix))
		return true;

	char *copy = array_grow(listing) ? strdup(key) : NULL;

	if (copy)
		listing->items[listing->count++] =
			(struct store_object){ .key = copy, .size = item->size, .modified = item->modified };
	return copy != NULL;
}

static bool take_long_key_directory(struct search *search, const char *name)
{
	const char *wanted = search->wanted.text;

	if (!text_starts_with(name, wanted) && !text_starts_with(wanted, name))
		return true;
	for (size_t i = search->directories.count; i-- > 0;)
		if (strcmp(search->directories.items[i], name) == 0)
			return true;
	return strings_add(&search->directories, name);
}

/* File systems keep their own things in these, such as .snapshot. */
static bool may_be_store(const char *name)
{
	return *name && *name != '.' && !strchr(name, '/') && strcmp(name, "lost+found") != 0;
}

static bool take_other_directory(struct search *search, const struct page_item *item)
{
	struct store_listing *listing = search->listing;
	bool is_in_this_pass = !search->filters || text_starts_with(item->name, search->wanted.text);

	if (*search->current || !is_in_this_pass)
		return true;
	if (strcmp(item->name, NAMING_PACKS) == 0)
		listing->has_packs = true;
	else if (strcmp(item->name, NAMING_MARKS) == 0)
		listing->has_marks = true;
	else if (may_be_store(item->name) && !item->is_link)
		return strings_add(&listing->nested, item->name);
	return true;
}

static bool take_item(void *context, const struct page_item *item, struct error *error)
{
	struct search *search = context;
	struct object_name name;
	int length = snprintf(name.text, sizeof(name.text), "%s%s%s", search->current, item->name,
			      item->directory ? "/" : "");
	bool ok;

	if (length < 0 || (size_t)length >= sizeof(name.text))
		return true;
	if (!item->directory)
		ok = take_object(search, name.text, item);
	else if (naming_is_directory(item->name))
		ok = take_long_key_directory(search, name.text);
	else
		ok = take_other_directory(search, item);
	return ok || fail_memory(error);
}

static enum store_result list_directory(struct search *search, const char *directory)
{
	const char *rest = search->wanted.text + strnlen(search->wanted.text, strlen(directory));
	char *path = text_printf("%s%s", search->call.operation->store->directory, directory);
	struct object_name segment;

	if (!path) {
		(void)fail_memory(search->call.error);
		return STORE_FAILED;
	}
	snprintf(segment.text, sizeof(segment.text), "%.*s", (int)strcspn(rest, "/"), rest);
	search->current = directory;

	enum store_result result = page_walk(&search->walk, &search->call, path, segment.text);

	free(path);
	return result;
}

static enum store_result list_tree(struct search *search)
{
	enum store_result result = list_directory(search, "");

	for (size_t i = 0; result == STORE_OK && i < search->directories.count; i++)
		result = list_directory(search, search->directories.items[i]);
	strings_free(&search->directories);
	return result;
}

enum store_result store_list(struct store *store, const char *prefix, struct store_listing *listing,
			     struct cancel *cancel, struct error *error)
{
	struct operation operation;
	struct search search = {
		.call = { .operation = &operation, .cancel = cancel, .error = error },
		.walk = { .fetch = store->backend->driver->list, .take = take_item, .context = &search },
		.prefix = prefix,
		.filters = backend_has(store->backend, DRIVER_FILTERS),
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
	for (size_t i = count == 2 && !search.filters; result == STORE_OK && i < count; i++) {
		search.wanted = prefixes[i];
		result = list_tree(&search);
	}
	operation_finish(&operation, result == STORE_FAILED ? error : NULL);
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
