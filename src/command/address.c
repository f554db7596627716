#include "cachepipe/command/address.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/key/key.h"

/* `first` is NULL for the agent's own store. */
static struct store *open_store(const char *location, const struct store_config *config,
				const struct store *first, struct error *error)
{
	char *path = location ? home_expand(location, error) : home_cache_directory(error);

	if (!path && error->kind == ERROR_USAGE)
		error_set(error, ERROR_USAGE,
			  "there is no home directory to hold the store (set HOME, or --store)");
	if (!path)
		return NULL;

	struct store *store =
		first ? store_open_fallback(path, first, error) : store_open(path, config, error);

	free(path);
	return store;
}

/* The first store is the agent's own. Takes `store` over, which is NULL after an error. */
static bool add_store(struct agent *agent, struct store *store)
{
	if (!store)
		return false;
	if (!agent->store) {
		agent->store = store;
		return true;
	}
	agent->fallback_stores = memory_resize(agent->fallback_stores, agent->fallback_store_count + 1,
					       sizeof(struct store *));
	agent->fallback_stores[agent->fallback_store_count++] = store;
	return true;
}

/*
 * Takes over a store that the user has named, which is NULL after an error. An agent with a key gets
 * the encrypted stores within it instead, one for each of its first `identity_count` identities.
 */
static bool add_named_store(struct agent *agent, struct store *named, size_t identity_count)
{
	const struct age_identities *identities = &agent->encryption.identities;
	bool ok = named != NULL;

	if (identities->count == 0)
		return add_store(agent, named);
	for (size_t i = 0; ok && i < identity_count; i++)
		ok = add_store(agent,
			       store_open_encrypted(named, identities, identities->items[i].fingerprint));
	store_close(named);
	return ok;
}

bool address_open(struct agent *agent, const struct address *address, struct error *error)
{
	const struct strings *fallback_stores = address->fallback_stores;
	size_t identity_count = fallback_stores ? agent->encryption.identities.count : 1;

	agent->store = NULL;
	if (address->key && store_is_location(address->key))
		return add_named_store(agent, store_open_object(address->key, address->config, error), 1);
	if (!add_named_store(agent, open_store(address->store, address->config, NULL, error), identity_count))
		return false;
	agent->read_only |= store_has(agent->store, STORE_READ_ONLY);
	for (size_t i = 0; fallback_stores && i < fallback_stores->count; i++) {
		struct store *named =
			open_store(fallback_stores->items[i], address->config, agent->store, error);

		if (!add_named_store(agent, named, identity_count))
			return false;
	}
	return true;
}

/* Only the scheme is shown, since the rest may hold a password. */
static void warn_of_unknown_scheme(const struct agent *agent, const char *key)
{
	int length = (int)strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+");

	if (length > 0 && text_starts_with(key + length, "://"))
		warning(agent->warnings,
			"KEY starts with %.*s://, which is no scheme that names one object here, so it is "
			"taken as a key (a store is named with --store)",
			length, key);
}

static bool name_object(struct agent *agent, struct cache *cache, const struct address *address,
			struct key_context *context, struct error *error)
{
	if (strchr(address->key, '{'))
		warning(agent->warnings,
			"the braces in %s are not expanded: a URL is no template (use --store and a key)",
			store_name(agent->store));
	cache->key = text_copy(strcmp(address->key, "-") == 0 ? "-" : store_name(agent->store));
	if (!address->signed_as)
		return true;
	agent->trust.signed_as = key_expand(address->signed_as, context, error);
	return agent->trust.signed_as != NULL;
}

static bool expand_keys(const struct agent *agent, struct cache *cache, const struct address *address,
			struct key_context *context, struct error *error)
{
	warn_of_unknown_scheme(agent, address->key);
	cache->key = key_expand(address->key, context, error);

	bool ok = cache->key != NULL;

	for (size_t i = 0; ok && address->fallbacks && i < address->fallbacks->count; i++)
		ok = key_expand_fallback(address->fallbacks->items[i], context, &cache->fallbacks, error);
	return ok;
}

bool address_expand(struct agent *agent, struct cache *cache, const struct address *address,
		    struct error *error)
{
	if (!address->key)
		return true;

	struct key_context context = { .directory = agent->directory,
				       .paths = &cache->paths,
				       .cancel = agent->cancel,
				       .warnings = agent->warnings,
				       .details = address->details };
	bool ok = store_is_location(address->key) ? name_object(agent, cache, address, &context, error)
						  : expand_keys(agent, cache, address, &context, error);

	key_context_free(&context);
	return ok;
}

void address_hang_up(const struct agent *agent)
{
	if (agent->store)
		store_hang_up(agent->store);
	for (size_t i = 0; i < agent->fallback_store_count; i++)
		store_hang_up(agent->fallback_stores[i]);
}

void address_close(struct agent *agent, struct cache *cache)
{
	for (size_t i = 0; i < agent->fallback_store_count; i++)
		store_close(agent->fallback_stores[i]);
	free((void *)agent->fallback_stores);
	store_close(agent->store);
	strings_free(&cache->fallbacks);
	free((void *)cache->key);
}
