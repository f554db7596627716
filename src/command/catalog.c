#include "cachepipe/command/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/key/key.h"

char *catalog_prefix(const struct job *job, const char *template, struct error *error)
{
	if (strcmp(template, "-") != 0 && key_is_location(template)) {
		error_set(error, ERROR_USAGE,
			  "PREFIX is the start of a key, not a URL (name the store with --store)");
		return NULL;
	}

	struct key_context context = { .directory = job->directory,
				       .cancel = job->cancel,
				       .warnings = job->warnings };
	char *prefix = *template ? key_expand(template, &context, error) : strdup("");

	if (!prefix && !*template)
		(void)fail_memory(error);
	key_context_free(&context);
	return prefix;
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct store_object *)a)->key, ((const struct store_object *)b)->key);
}

bool catalog_list(const struct job *job, const char *prefix, struct store_listing *listing,
		  struct error *error)
{
	enum store_result result = store_list(job->store, prefix, listing, job->cancel, error);

	if (result == STORE_MISSING)
		return fail(error, ERROR_FAILED,
			    "cannot list %s: the server offers neither a JSON index nor WebDAV",
			    store_name(job->store));
	if (result == STORE_OK && listing->count > 0)
		qsort(listing->items, listing->count, sizeof(*listing->items), by_key);
	return result == STORE_OK;
}

bool catalog_remove(const struct job *job, bool *found, struct error *error)
{
	struct store_object object;
	enum store_result result = STORE_OK;

	/* S3 answers a DELETE alike whether or not the key was there. A presigned URL allows only the one. */
	if (!store_has(job->store, STORE_ONE_OBJECT))
		result = store_stat(job->store, job->key, &object, job->cancel, error);
	if (result == STORE_OK)
		result = store_remove(job->store, job->key, job->cancel, error);
	*found = result == STORE_OK;
	return result != STORE_FAILED;
}
