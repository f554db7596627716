/*
 * gs://BUCKET/PREFIX: Google Cloud Storage. Its XML API is a copy of S3's, so the calls are those of
 * s3/protocol.h. What differs: requests carry a bearer token, conditions name an object's generation, and an
 * upload in parts takes no condition at all.
 */
#include <stdlib.h>

#include "cachepipe/base/memory.h"
#include "store/gcs/identity.h"
#include "store/identity/bearer.h"
#include "store/identity/oauth.h"
#include "store/registry.h"
#include "store/remote/bucket.h"
#include "store/s3/protocol.h"

#define GOOGLE_ENDPOINT "https://storage.googleapis.com"
#define IF_GENERATION "x-goog-if-generation-match"

/* Google's libraries know the first, and gcloud the second. */
#define EMULATOR_VARIABLE "STORAGE_EMULATOR_HOST"
#define OVERRIDE_VARIABLE "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE"

struct gcs_store {
	struct s3_bucket bucket;
	struct url endpoint;
	struct credentials_chain *chain;
	bool is_anonymous; /* An emulator that a token could reach only in the clear. */
};

static struct gcs_store *gcs_of(const struct call *call)
{
	return (struct gcs_store *)call->operation->backend;
}

static void locate(struct remote_request *request, const char *name, struct buffer *url)
{
	const struct gcs_store *gcs = gcs_of(request->call);
	const struct url *endpoint = &gcs->endpoint;

	buffer_printf(url, "%s://%s%s/%s", endpoint->scheme, endpoint->host, endpoint->path,
		      gcs->bucket.name);
	s3_append_path(&gcs->bucket, name, url);
}

static bool authorize(struct remote_request *request, const char *url, struct strings *headers)
{
	const struct gcs_store *gcs = gcs_of(request->call);

	(void)url;
	return gcs->is_anonymous || bearer_authorize(gcs->chain, request, &gcs->endpoint, headers);
}

static const char *diagnose(struct remote_request *request, struct buffer *text)
{
	const struct gcs_store *gcs = gcs_of(request->call);
	long status = request->reply.status;

	if (gcs->is_anonymous && (status == 401 || status == 403))
		return "an emulator on another machine gets a token only by https";
	if (status == 413)
		return "lower --part-size, or raise the limit of a proxy before the store";
	if (status < 500 && status != 401 && status != 403 && status != 429 && !request->verdict.code[0])
		return "does the endpoint serve the XML API of Cloud Storage?";
	if (gcs->is_anonymous)
		return NULL;
	return bearer_diagnose(gcs->chain, request,
			       "Storage Object User, or Viewer to restore, "
			       "and on Compute Engine an access scope that allows this",
			       text);
}

static const struct remote_dialect dialect = {
	.locate = locate,
	.authorize = authorize,
	.interpret = s3_interpret,
	.diagnose = diagnose,
	.create_only = IF_GENERATION ": 0",
};

/* Google's caches would serve a public object for an hour after it was replaced or removed. */
static void describe_object(struct remote_request *request)
{
	remote_add_header(request, "Cache-Control", "private, max-age=0");
}

static const struct s3_variant variant = {
	.mark_header = "x-goog-meta-cachepipe-upload",
	.describe_object = describe_object,
};

/* Both variables may end in the path of the JSON API. */
static void drop_json_path(char *path)
{
	char *found = strstr(path, "/storage/v1");

	if (found && strcmp(found, "/storage/v1") == 0)
		*found = '\0';
}

static bool read_endpoint(struct gcs_store *gcs, struct error *error)
{
	const struct oauth_setup *setup = credentials_chain_settings(gcs->chain);
	bool is_emulator = oauth_variable(setup, EMULATOR_VARIABLE) != NULL;
	const char *variable = is_emulator ? EMULATOR_VARIABLE : OVERRIDE_VARIABLE;
	const char *given = oauth_variable(setup, variable);
	AUTO_FREE char *url =
		service_url(is_emulator ? "http" : "https", given ? given : GOOGLE_ENDPOINT, "");
	struct error ignored;

	if (!service_read_endpoint(url, variable, &gcs->endpoint, error))
		return false;
	drop_json_path(gcs->endpoint.path);
	gcs->is_anonymous = is_emulator && !service_check_private(&gcs->endpoint, &ignored);
	gcs->bucket.mixes_uploads = given != NULL;
	if (!given)
		remote_warn_of_endpoint(&gcs->bucket.remote.backend, OVERRIDE_VARIABLE);
	return true;
}

static bool open_store(struct backend *backend, struct error *error)
{
	struct gcs_store *gcs = (struct gcs_store *)backend;
	struct s3_bucket *bucket = &gcs->bucket;

	bucket->variant = &variant;
	bucket->checksum = CHECKSUM_MD5;
	if (!remote_read_bucket(backend, "a bucket's name", &bucket->name, &bucket->prefix, error))
		return false;
	gcs->chain = gcs_identity_open(&backend->config);
	return read_endpoint(gcs, error) &&
	       remote_open(&bucket->remote, &dialect, backend->config.cacert, error);
}

static void close_store(struct backend *backend)
{
	struct gcs_store *gcs = (struct gcs_store *)backend;

	credentials_close(gcs->chain);
	url_free(&gcs->endpoint);
	s3_close_bucket(&gcs->bucket);
}

static enum store_result remove_generation(struct call *call, const char *generation)
{
	struct remote_request request = {
		.call = call, .action = "remove", .wire.method = "DELETE", .purpose = SPAN_METADATA
	};

	remote_add_header(&request, IF_GENERATION, generation);

	enum store_result result = remote_perform(&request);

	return remote_finish(&request, request.reply.status == 412 ? STORE_EXISTS : result);
}

/* If-Match is only for reading here. A look gives the generation, which names the version to be removed. */
static enum store_result remove_object(struct call *call, const struct store_version *only)
{
	if (!only)
		return s3_remove(call, NULL);

	struct remote_request request = { .call = call };
	struct look look = { 0 };
	enum store_result result = remote_look(&request, &look);

	if (result == STORE_OK && !driver_same_version(only, &look.version))
		result = STORE_EXISTS;
	if (result == STORE_OK)
		result = remove_generation(call, transport_header(&request.reply, "x-goog-generation"));
	return remote_finish(&request, result);
}

const struct driver gcs_driver = {
	.name = "gcs",
	.size = sizeof(struct gcs_store),
	.features = DRIVER_FILTERS | DRIVER_NEEDS_LENGTH | DRIVER_EXACT_TAGS,
	.open = open_store,
	.close = close_store,
	.stat = remote_stat,
	.remove = remove_object,
	.list = s3_list,
	.sweep = s3_sweep,
	.remote = &s3_remote,
	.multipart = &s3_multipart,
};
