/* Opening and closing stores, and what can be asked of one without a request. */
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/http/libcurl.h"
#include "store/registry.h"

static void close_backend(struct backend *backend)
{
	if (backend->driver->close)
		backend->driver->close(backend);
	transport_close(backend->transport);
	free(backend->name);
	free(backend);
}

static struct backend *open_backend(const struct driver *driver, const char *location, unsigned features,
				    const struct store_config *config, bool is_stranger, struct error *error)
{
	char *name = strdup(location);
	struct backend *backend = name ? calloc(1, driver->size) : NULL;

	if (!backend) {
		free(name);
		(void)fail_memory(error);
		return NULL;
	}
	if (driver->list && !(features & STORE_ONE_OBJECT))
		features |= STORE_LISTS;
	if (driver->multipart)
		features |= STORE_PARTS;
	*backend = (struct backend){ .driver = driver,
				     .config = *config,
				     .is_stranger = is_stranger,
				     .features = driver->features | features,
				     .name = name,
				     .policy = { .retries = config->retries,
						 .adapts = config->adapts_retries,
						 .stall_timeout = config->stall_timeout,
						 .warnings = config->warnings } };
	if (!driver->open || driver->open(backend, error))
		return backend;
	close_backend(backend);
	return NULL;
}

static void free_store(struct store *store)
{
	if (!store)
		return;
	free(store->directory);
	free(store->name);
	free(store);
}

/* Takes `directory` and `name` over. NULL for lack of memory, which is also what their being NULL means. */
static struct store *new_store(struct backend *backend, char *directory, char *name)
{
	struct store *store = directory && name ? malloc(sizeof(*store)) : NULL;

	if (store) {
		*store = (struct store){ .backend = backend, .directory = directory, .name = name };
		return store;
	}
	free(directory);
	free(name);
	return NULL;
}

static struct store *new_child(const struct store *parent, const char *name)
{
	return new_store(parent->backend, text_printf("%s%s/", parent->directory, name),
			 naming_join(parent->name, name));
}

/* Gives a new store, which may be NULL, its packs and marks. */
static struct store *add_parts(struct store *store, struct error *error)
{
	if (store && store_has(store, STORE_ONE_OBJECT))
		return store;
	if (store) {
		store->packs = new_child(store, NAMING_PACKS);
		store->marks = new_child(store, NAMING_MARKS);
	}
	if (store && store->packs && store->marks) {
		store->packs->has_plain_names = store->marks->has_plain_names = true;
		store->packs->owner = store->marks->owner = store;
		return store;
	}
	store_close(store);
	(void)fail_memory(error);
	return NULL;
}

/* Takes `backend` over, which may be NULL after an error. */
static struct store *open_root(struct backend *backend, struct error *error)
{
	if (!backend)
		return NULL;

	struct store *store = add_parts(new_store(backend, strdup(""), strdup(backend->name)), error);

	if (store)
		store->owns_backend = true;
	else
		close_backend(backend);
	return store;
}

struct store *driver_open_store(const struct driver *driver, const char *location, unsigned features,
				const struct store_config *config, struct error *error)
{
	return open_root(open_backend(driver, location, features, config, false, error), error);
}

struct store *store_open(const char *location, const struct store_config *config, struct error *error)
{
	const struct driver *driver = registry_find(location, error);

	return driver ? driver_open_store(driver, location, 0, config, error) : NULL;
}

struct store *store_open_object(const char *url, const struct store_config *config, struct error *error)
{
	const struct driver *driver = strcmp(url, "-") == 0 ? registry_pipe() : registry_find(url, error);

	return driver ? driver_open_store(driver, url, STORE_ONE_OBJECT, config, error) : NULL;
}

struct store *store_open_fallback(const char *location, const struct store *first, struct error *error)
{
	const struct backend *model = first->backend;
	const struct driver *driver = registry_find(location, error);

	if (!driver)
		return NULL;

	/* A directory has no use for headers, so beside one they can only be meant for an HTTP server. */
	const struct driver *addressee =
		model->driver->local ? registry_find("https://", error) : model->driver;

	return open_root(open_backend(driver, location, 0, &model->config, driver != addressee, error),
			 error);
}

struct store *store_open_nested(struct store *parent, const char *name, struct error *error)
{
	return add_parts(new_child(parent, name), error);
}

static void give_identities(struct store *store, const struct age_identities *identities,
			    const char *fingerprint)
{
	if (!store)
		return;
	store->identities = identities;
	for (size_t i = 0; i < identities->count; i++)
		if (strcmp(identities->items[i].fingerprint, fingerprint) == 0)
			store->identity = &identities->items[i];
}

struct store *store_open_encrypted(struct store *clear, const struct age_identities *identities,
				   const char *fingerprint, struct error *error)
{
	AUTO_FREE char *directory = text_printf(NAMING_ENCRYPTED "/%s", fingerprint);
	struct store *store = store_has(clear, STORE_ONE_OBJECT)
				      ? new_store(clear->backend, strdup(""), strdup(clear->name))
				      : new_child(clear, directory);

	store = add_parts(store, error);
	if (!store)
		return NULL;
	store->clear = store_share(clear);
	give_identities(store, identities, fingerprint);
	give_identities(store->packs, identities, fingerprint);
	give_identities(store->marks, identities, fingerprint);
	return store;
}

struct store *store_share(struct store *store)
{
	store->other_users++;
	return store;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	if (store->other_users > 0) {
		store->other_users--;
		return;
	}
	if (store->owns_backend)
		close_backend(store->backend);
	store_close(store->clear);
	free_store(store->packs);
	free_store(store->marks);
	free_store(store);
}

bool store_is_encrypted(const struct store *store)
{
	return store->identities != NULL;
}

struct store *store_in_clear(struct store *store)
{
	return store->clear ? store->clear : store;
}

bool store_is_encrypted_alike(const struct store *a, const struct store *b)
{
	return a->identities == b->identities && a->identity == b->identity;
}

struct store *store_packs(struct store *store)
{
	return store->packs;
}

struct store *store_marks(struct store *store)
{
	return store->marks;
}

void store_hang_up(struct store *store)
{
	if (store->backend->transport)
		transport_hang_up(store->backend->transport);
}

bool store_has(const struct store *store, enum store_feature feature)
{
	return backend_has(store->backend, feature);
}

const char *store_limitation(const struct store *store)
{
	const char *limitation = store->backend->driver->limitation;

	return limitation ? limitation : "this kind of store does not offer that";
}

const char *store_name(const struct store *store)
{
	return store->name;
}

const char *store_local_path(const struct store *store)
{
	return store->backend->driver->local && !store_has(store, STORE_PIPE) ? store->backend->name : NULL;
}

const char *store_libcurl_version(void)
{
	struct error ignored;

	return libcurl_load(&ignored) ? libcurl.version_info(CURLVERSION_NOW)->version : "missing";
}
