#include "cachepipe/command/address.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/key/key.h"

/* `first` is NULL for the job's own store. */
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

/* The first store is the job's own. Takes `store` over, which is NULL after an error. */
static bool add_store(struct job *job, struct store *store)
{
	if (!store)
		return false;
	if (!job->store) {
		job->store = store;
		return true;
	}
	job->fallback_stores =
		memory_resize(job->fallback_stores, job->fallback_store_count + 1, sizeof(struct store *));
	job->fallback_stores[job->fallback_store_count++] = store;
	return true;
}

/*
 * Takes over a store that the user has named, which is NULL after an error. To a job with a key that stands
 * for the encrypted stores within it, of which the job gets those of its first `identity_count` identities.
 */
static bool add_named_store(struct job *job, struct store *named, size_t identity_count)
{
	const struct age_identities *identities = &job->encryption.identities;
	bool ok = named != NULL;

	if (identities->count == 0)
		return add_store(job, named);
	for (size_t i = 0; ok && i < identity_count; i++)
		ok = add_store(job,
			       store_open_encrypted(named, identities, identities->items[i].fingerprint));
	store_close(named);
	return ok;
}

bool address_open(struct job *job, const struct address *address, struct error *error)
{
	const struct strings *fallback_stores = address->fallback_stores;
	size_t identity_count = fallback_stores ? job->encryption.identities.count : 1;

	job->store = NULL;
	if (address->key && store_is_location(address->key))
		return add_named_store(job, store_open_object(address->key, address->config, error), 1);
	if (!add_named_store(job, open_store(address->store, address->config, NULL, error), identity_count))
		return false;
	job->read_only |= store_has(job->store, STORE_READ_ONLY);
	for (size_t i = 0; fallback_stores && i < fallback_stores->count; i++) {
		struct store *named =
			open_store(fallback_stores->items[i], address->config, job->store, error);

		if (!add_named_store(job, named, identity_count))
			return false;
	}
	return true;
}

/* Only the scheme is shown, since the rest may hold a password. */
static void warn_of_unknown_scheme(const struct job *job, const char *key)
{
	int length = (int)strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+");

	if (length > 0 && text_starts_with(key + length, "://"))
		warning(job->warnings,
			"KEY starts with %.*s://, which is no scheme that names one object here, so it is "
			"taken as a key (a store is named with --store)",
			length, key);
}

static bool name_object(struct job *job, const struct address *address, struct key_context *context,
			struct error *error)
{
	if (strchr(address->key, '{'))
		warning(job->warnings,
			"the braces in %s are not expanded: a URL is no template (use --store and a key)",
			store_name(job->store));
	job->key = text_copy(strcmp(address->key, "-") == 0 ? "-" : store_name(job->store));
	if (!address->signed_as)
		return true;
	job->trust.signed_as = key_expand(address->signed_as, context, error);
	return job->trust.signed_as != NULL;
}

static bool expand_keys(struct job *job, const struct address *address, struct key_context *context,
			struct error *error)
{
	warn_of_unknown_scheme(job, address->key);
	job->key = key_expand(address->key, context, error);

	bool ok = job->key != NULL;

	for (size_t i = 0; ok && address->fallbacks && i < address->fallbacks->count; i++)
		ok = key_expand_fallback(address->fallbacks->items[i], context, &job->fallbacks, error);
	return ok;
}

bool address_expand(struct job *job, const struct address *address, struct error *error)
{
	if (!address->key)
		return true;

	struct key_context context = { .directory = job->directory,
				       .paths = &job->paths,
				       .cancel = job->cancel,
				       .warnings = job->warnings,
				       .details = address->details };
	bool ok = store_is_location(address->key) ? name_object(job, address, &context, error)
						  : expand_keys(job, address, &context, error);

	key_context_free(&context);
	return ok;
}

void address_hang_up(const struct job *job)
{
	if (job->store)
		store_hang_up(job->store);
	for (size_t i = 0; i < job->fallback_store_count; i++)
		store_hang_up(job->fallback_stores[i]);
}

void address_close(struct job *job)
{
	for (size_t i = 0; i < job->fallback_store_count; i++)
		store_close(job->fallback_stores[i]);
	free((void *)job->fallback_stores);
	store_close(job->store);
	strings_free(&job->fallbacks);
	free((void *)job->key);
}
