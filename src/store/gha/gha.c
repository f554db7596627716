/* Opening the store, and reading an entry from the URL that the service gives for it. */
#include <stdlib.h>
#include <string.h>

#include "store/gha/entries.h"
#include "store/gha/match.h"
#include "store/gha/upload.h"
#include "store/registry.h"

/* A URL lasts ten minutes, and a download may take longer. */
static enum store_result finish_reading(struct remote_request *request, char *url, enum store_result result)
{
	struct call *call = request->call;
	bool was_denied = request->reply.status == 401 || request->reply.status == 403;

	if (result == STORE_FAILED && was_denied && call->retry.corrections == 0) {
		gha_note_expired(call, url);
		call->retry.advice = RETRY_NOW;
	}
	free(url);
	return remote_finish(request, result);
}

static enum store_result get(struct call *call, struct remote_fetch *fetch)
{
	char *url;
	enum store_result result = gha_locate(call, fetch->pinned ? GHA_CONTINUING : GHA_STARTING, &url);

	if (result == STORE_MISSING && fetch->pinned) {
		error_set(call->error, ERROR_REPLACED, "cannot download %s: it has been evicted",
			  call->operation->source);
		return STORE_FAILED;
	}
	if (result != STORE_OK)
		return result;

	struct remote_request request = { .call = call, .url = url, .anonymous = true };

	return finish_reading(&request, url, remote_fetch(&request, fetch));
}

static enum store_result stat_entry(struct call *call, struct look *look)
{
	char *url;
	enum store_result result = gha_locate(call, GHA_LOOKING, &url);

	if (result != STORE_OK)
		return result;

	struct remote_request request = { .call = call, .url = url, .anonymous = true };

	return finish_reading(&request, url, remote_look(&request, look));
}

static bool open_store(struct backend *backend, struct error *error)
{
	struct gha_store *store = (struct gha_store *)backend;

	store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	url_trim_slashes(backend->name, strlen("gha://"));
	if (backend_has(backend, STORE_ONE_OBJECT))
		return fail(error, ERROR_USAGE,
			    "an entry of GitHub's cache has no URL: give its key, and --store gha://");
	return gha_service_open(&store->service, error);
}

static void close_store(struct backend *backend)
{
	struct gha_store *store = (struct gha_store *)backend;

	gha_forget_all(store);
	gha_service_close(&store->service);
	pthread_mutex_destroy(&store->lock);
}

static const struct remote_driver remote = { .get = get };

const struct driver gha_driver = {
	.name = "gha",
	.size = sizeof(struct gha_store),
	.features = STORE_MATCHES | STORE_IMMUTABLE | STORE_RATIONS_LOOKUPS | DRIVER_TAKES_KEYS,
	.limitation = "GitHub's cache service lets a job neither list nor remove entries, and evicts them by "
		      "itself "
		      "(use 'gh cache list' and 'gh cache delete')",
	.open = open_store,
	.close = close_store,
	.stat = stat_entry,
	.match = gha_match,
	.remote = &remote,
	.multipart = &gha_multipart,
};
