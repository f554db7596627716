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
	struct backend *backend = memory_new(1, driver->size);

	if (driver->list && !(features & STORE_ONE_OBJECT))
		features |= STORE_LISTS;
	if (driver->multipart)
		features |= STORE_PARTS;
	*backend = (struct backend){ .driver = driver,
				     .config = *config,
				     .is_stranger = is_stranger,
				     .features = driver->features | features,
				     .name = text_copy(location),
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

static struct store *new_store(struct backend *backend, const char *directory, const char *name)
{
	struct store *store = memory_new(1, sizeof(*store));

	*store = (struct store){ .backend = backend,
				 .directory = text_copy(directory),
				 .name = text_copy(name) };
	return store;
}

static struct store *new_child(const struct store *parent, const char *name)
{
	AUTO_FREE char *directory = text_printf("%s%s/", parent->directory, name);
	AUTO_FREE char *whole_name = naming_join(parent->name, name);

	return new_store(parent->backend, directory, whole_name);
}

/* Gives a new store its packs and marks, and returns it. */
static struct store *add_parts(struct store *store)
{
	if (store_has(store, STORE_ONE_OBJECT))
		return store;
	store->packs = new_child(store, NAMING_PACKS);
	store->marks = new_child(store, NAMING_MARKS);
	store->packs->has_plain_names = store->marks->has_plain_names = true;
	store->packs->owner = store->marks->owner = store;
	return store;
}

/* Takes `backend` over. It is NULL after an error, and so is the result then. */
static struct store *open_root(struct backend *backend)
{
	if (!backend)
		return NULL;

	struct store *store = add_parts(new_store(backend, "", backend->name));

	store->owns_backend = true;
	return store;
}

struct store *driver_open_store(const struct driver *driver, const char *location, unsigned features,
				const struct store_config *config, struct error *error)
{
	return open_root(open_backend(driver, location, features, config, false, error));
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

	return open_root(open_backend(driver, location, 0, &model->config, driver != addressee, error));
}

struct store *store_open_nested(struct store *parent, const char *name)
{
	return add_parts(new_child(parent, name));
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
				   const char *fingerprint)
{
	AUTO_FREE char *directory = text_printf(NAMING_ENCRYPTED "/%s", fingerprint);
	struct store *store = store_has(clear, STORE_ONE_OBJECT) ? new_store(clear->backend, "", clear->name)
								 : new_child(clear, directory);

	add_parts(store);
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
