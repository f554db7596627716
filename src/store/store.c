#include "cachepipe/store/store.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/http/libcurl.h"
#include "store/driver.h"

static const struct {
	const char *scheme;
	struct store *(*open)(const char *, unsigned, const struct store_config *, struct error *);
} schemes[] = {
	{ "file://", directory_new_store },
	{ "http://", http_new_store },
	{ "https://", http_new_store },
	{ "s3://", s3_new_store },
};

static struct store *open_location(const char *location, unsigned features, const struct store_config *config,
				   struct error *error)
{
	size_t length = strspn(location, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-");

	for (size_t i = 0; i < COUNT_OF(schemes); i++) {
		if (strncasecmp(location, schemes[i].scheme, strlen(schemes[i].scheme)) == 0)
			return schemes[i].open(location, features, config, error);
	}

	/* A mistyped URL must not become a path. Only its scheme is quoted: the rest may hold a secret. */
	if (length > 0 && text_starts_with(location + length, ":/")) {
		error_set(error, ERROR_USAGE,
			  "cannot use a store that starts with '%.*s': "
			  "give a directory, or a URL that starts with file://, http://, https:// or s3://",
			  (int)(length + 1 + strspn(location + length + 1, "/")), location);
		return NULL;
	}
	return directory_new_store(location, features, config, error);
}

static struct store *open_part(struct store *whole, const char *directory)
{
	struct store *part = malloc(sizeof(*part));

	if (part)
		*part = (struct store){ .driver = whole->driver,
					.config = whole->config,
					.name = whole->name,
					.whole = whole,
					.directory = directory };
	return part;
}

struct store *store_open(const char *location, const struct store_config *config, struct error *error)
{
	struct store *store = open_location(location, STORE_LISTS, config, error);

	if (!store)
		return NULL;
	store->packs = open_part(store, "@packs/");
	store->marks = open_part(store, "@used/");
	if (store->packs && store->marks)
		return store;
	(void)fail_memory(error);
	store_close(store);
	return NULL;
}

struct store *store_packs(struct store *store)
{
	return store->packs;
}

struct store *store_marks(struct store *store)
{
	return store->marks;
}

struct store *store_open_object(const char *url, const struct store_config *config, struct error *error)
{
	if (strcmp(url, "-") == 0)
		return pipe_new_store(config, error);
	return open_location(url, STORE_ONE_OBJECT, config, error);
}

void store_hang_up(struct store *store)
{
	if (store->transport)
		transport_hang_up(store->transport);
}

void store_close(struct store *store)
{
	if (!store)
		return;
	if (store->driver->close)
		store->driver->close(store);
	transport_close(store->transport);
	free(store->packs);
	free(store->marks);
	free(store->path);
	free(store->name);
	free(store);
}

bool store_has(const struct store *store, enum store_feature feature)
{
	return (store->whole ? store->whole : store)->features & feature;
}

const char *store_name(const struct store *store)
{
	return store->name;
}

const char *store_local_path(const struct store *store)
{
	return store->path;
}

enum store_result store_stat(struct store *store, const char *key, struct store_object *object,
			     struct cancel *cancel, struct error *error)
{
	struct operation operation;
	struct call call = { .operation = &operation, .cancel = cancel, .error = error };
	enum store_result result;

	*object = (struct store_object){ 0 };
	if (!cancel_check(cancel, error) ||
	    !operation_start(&operation, store, key, "stat", SPAN_METADATA, error))
		return STORE_FAILED;
	do
		result = store->driver->stat(&call, object);
	while (result == STORE_FAILED && call_retry(&call));
	operation_finish(&operation, result == STORE_FAILED ? error : NULL);
	return result;
}

enum store_result store_stat_tail(struct store *store, const char *key, struct store_object *object,
				  size_t size, struct buffer *tail, struct cancel *cancel,
				  struct error *error)
{
	struct operation operation;
	struct call call = {
		.operation = &operation, .cancel = cancel, .error = error, .tail = tail, .tail_size = size
	};
	enum store_result result;
	size_t kept = tail->size;

	*object = (struct store_object){ 0 };
	if (!cancel_check(cancel, error) ||
	    !operation_start(&operation, store, key, "stat", SPAN_METADATA, error))
		return STORE_FAILED;
	do {
		tail->size = kept;
		result = store->driver->stat(&call, object);
	} while (result == STORE_FAILED && call_retry(&call));
	operation_finish(&operation, result == STORE_FAILED ? error : NULL);
	return result;
}

enum store_result store_remove(struct store *store, const char *key, struct cancel *cancel,
			       struct error *error)
{
	struct operation operation;
	struct call call = { .operation = &operation, .cancel = cancel, .error = error };
	enum store_result result;

	if (!cancel_check(cancel, error) ||
	    !operation_start(&operation, store, key, "remove", SPAN_METADATA, error))
		return STORE_FAILED;
	do
		result = store->driver->remove(&call);
	while (result == STORE_FAILED && call_retry(&call));
	operation_finish(&operation, result == STORE_FAILED ? error : NULL);
	return result;
}

bool store_sweep(struct store *store, const char *prefix, int64_t before, bool dry_run, struct strings *swept,
		 struct cancel *cancel, struct error *error)
{
	struct sweep sweep = { .prefix = prefix, .before = before, .dry_run = dry_run, .swept = swept };
	struct operation operation;
	struct call call = { .operation = &operation, .cancel = cancel, .error = error };

	if (!store->driver->sweep || store_has(store, STORE_ONE_OBJECT))
		return true;
	if (!operation_start(&operation, store, NULL, "sweep", SPAN_METADATA, error))
		return false;

	bool ok = store->driver->sweep(&call, &sweep);

	operation_finish(&operation, ok ? NULL : error);
	return ok;
}

const char *store_libcurl_version(void)
{
	struct error ignored;

	return libcurl_load(&ignored) ? libcurl.version_info(CURLVERSION_NOW)->version : "missing";
}
