/* `store_list`: from pages of names, and the directories of long keys among them, to keys. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/driver.h"

/* Ten million objects, at S3's page size. */
#define MAX_PAGES 10000

struct search {
	struct operation operation;
	struct cancel *cancel;
	struct error *error;
	const char *prefix;
	const char *part;          /* The directory of the packs or the marks, if those are listed. */
	struct object_name wanted; /* What the names that matter start with. */
	struct strings directories;
	size_t pages_left;
	struct store_listing *listing;
};

static bool add_object(struct search *search, const char *name, const struct reply_item *item)
{
	struct store_listing *listing = search->listing;
	char key[KEY_LIMIT + 1];

	struct object_name again;
	struct error ignored;

	if (search->part)
		snprintf(key, sizeof(key), "%s", item->name);
	if (!(search->part ? naming_place(search->part, key, &again, &ignored) : naming_decode(name, key)) ||
	    !text_starts_with(key, search->prefix))
		return true;

	char *copy = array_grow(listing) ? strdup(key) : NULL;

	if (copy)
		listing->items[listing->count++] =
			(struct store_object){ .key = copy, .size = item->size, .modified = item->modified };
	return copy != NULL;
}

/* False means out of memory. */
static bool take_item(struct search *search, const char *directory, const struct reply_item *item)
{
	const char *wanted = search->wanted.text;
	struct object_name name;
	int length = snprintf(name.text, sizeof(name.text), "%s%s%s", directory, item->name,
			      item->directory ? "/" : "");

	if (length < 0 || (size_t)length >= sizeof(name.text))
		return true;
	if (!item->directory)
		return (driver_has(search->operation.store, DRIVER_FILTERS) &&
			!text_starts_with(name.text, wanted)) ||
		       add_object(search, name.text, item);

	/* WebDAV lists a directory in itself, where that name leads to nothing or to a real directory. */
	if (!naming_is_directory(item->name) ||
	    !(text_starts_with(name.text, wanted) || text_starts_with(wanted, name.text)))
		return true;
	for (size_t i = search->directories.count; i-- > 0;)
		if (strcmp(search->directories.items[i], name.text) == 0)
			return true;
	return strings_add(&search->directories, name.text);
}

static enum store_result fetch_page(struct search *search, const char *directory, const char *token,
				    struct reply_page *page)
{
	struct store *store = search->operation.store;
	struct call call = { .operation = &search->operation,
			     .cancel = search->cancel,
			     .error = search->error };
	const char *rest = search->wanted.text + strnlen(search->wanted.text, strlen(directory));
	struct object_name segment;
	enum store_result result;

	if (!cancel_check(search->cancel, search->error))
		return STORE_FAILED;
	if (search->pages_left-- == 0) {
		error_set(search->error, ERROR_FAILED,
			  "cannot list %s: the listing has more than %zu pages (give a longer prefix)",
			  store->name, driver_limit("MAX_PAGES", MAX_PAGES));
		return STORE_FAILED;
	}
	snprintf(segment.text, sizeof(segment.text), "%.*s", (int)strcspn(rest, "/"), rest);
	do {
		reply_page_free(page);
		result = store->driver->list(&call, directory, segment.text, token, page);
	} while (result == STORE_FAILED && call_retry(&call));
	return result;
}

static bool take_page(struct search *search, const char *directory, const char *token,
		      const struct reply_page *page)
{
	if (token && page->next && strcmp(token, page->next) == 0)
		return fail(search->error, ERROR_FAILED,
			    "cannot list %s: the server repeats one page for ever", search->operation.source);
	for (size_t i = 0; i < page->count; i++)
		if (!take_item(search, directory, &page->items[i]))
			return fail_memory(search->error);
	return true;
}

static enum store_result list_directory(struct search *search, const char *directory)
{
	char *token = NULL;
	enum store_result result;

	do {
		struct reply_page page = { 0 };

		result = fetch_page(search, directory, token, &page);
		if (result == STORE_OK && !take_page(search, directory, token, &page))
			result = STORE_FAILED;
		free(token);
		token = page.next;
		page.next = NULL;
		reply_page_free(&page);
	} while (result == STORE_OK && token);
	free(token);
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
	struct search search = { .cancel = cancel,
				 .error = error,
				 .prefix = prefix,
				 .pages_left = driver_limit("MAX_PAGES", MAX_PAGES),
				 .listing = listing };
	struct object_name prefixes[2];
	size_t count = naming_prefixes(prefix, prefixes);
	enum store_result result = STORE_OK;

	*listing = (struct store_listing){ 0 };
	if (!store_has(store, STORE_LISTS))
		return STORE_MISSING;
	if (!operation_start(&search.operation, store, NULL, "list", SPAN_METADATA, error))
		return STORE_FAILED;

	if (store->directory) {
		search.part = store->directory;
		snprintf(search.wanted.text, sizeof(search.wanted.text), "%s%s", store->directory, prefix);
		result = list_directory(&search, store->directory);
		strings_free(&search.directories);
		count = 0;
	}

	/* A store that cannot filter shows the simple keys while it is searched for the others. */
	for (size_t i = count == 2 && !driver_has(store, DRIVER_FILTERS); result == STORE_OK && i < count;
	     i++) {
		search.wanted = prefixes[i];
		result = list_tree(&search);
	}
	operation_finish(&search.operation, result == STORE_FAILED ? error : NULL);
	if (result != STORE_OK)
		store_listing_free(listing);
	return result;
}

void store_listing_free(struct store_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->items[i].key);
	free(listing->items);
	*listing = (struct store_listing){ 0 };
}
