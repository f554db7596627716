/* A store in a bucket of S3, or of a service that speaks its protocol. */
#include "store/s3/s3.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_ITEMS 1000

/* A page of the longest names, every byte of them escaped. */
#define PAGE_LIMIT (8 * MIB)

#define LOWER_CASE_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"

void s3_describe_object(struct remote_request *request)
{
	const struct store_config *config = request->call->operation->store->config;
	const char *sse = !config->sse && config->sse_kms_key ? "aws:kms" : config->sse;

	remote_add_header(request, "Content-Type", "application/zstd");
	remote_add_header(request, "x-amz-storage-class", config->storage_class);
	remote_add_header(request, "x-amz-server-side-encryption", sse);
	remote_add_header(request, "x-amz-server-side-encryption-aws-kms-key-id", config->sse_kms_key);
}

static enum store_result put_object(struct call *call, const struct transport_source *source, bool overwrite)
{
	struct remote_request request = { .call = call };

	s3_describe_object(&request);

	enum store_result result = remote_put(&request, source, overwrite);

	remote_request_free(&request);
	return result;
}

/* S3 is as happy to delete what is not there, so only a look can tell. */
static enum store_result remove_object(struct call *call)
{
	struct store_object object;
	enum store_result result = remote_stat(call, &object);

	if (result == STORE_MISSING && call->retries > 0)
		return STORE_OK;
	return result == STORE_OK ? remote_remove(call) : result;
}

/* A name that is not under `start` is emptied, and so is nobody's. */
static void strip_names(struct reply_page *page, const char *start)
{
	for (size_t i = 0; i < page->count; i++) {
		char *name = page->items[i].name;
		const char *rest = text_starts_with(name, start) ? name + strlen(start) : "";

		memmove(name, rest, strlen(rest) + 1);
		if (page->items[i].directory)
			url_trim_slashes(name, 0);
	}
}

bool s3_read_page(struct remote_request *request, struct reply_page *page)
{
	struct call *call = request->call;

	request->wire.method = "GET";
	request->wire.reply_limit = PAGE_LIMIT;
	request->name = s3_bucket_itself;
	request->purpose = SPAN_METADATA;
	if (!remote_send(request))
		return false;
	if (!remote_succeeded(request))
		return remote_refused(request);
	if (!reply_s3_page(request->reply.body.data, request->reply.body.size, page, call->error)) {
		if (call->error->kind == ERROR_CORRUPT)
			call->advice = CALL_AGAIN_LATER;
		return remote_failed(request);
	}
	strip_names(page, s3_of(call)->prefix);
	return true;
}

static enum store_result list_objects(struct call *call, const char *directory, const char *prefix,
				      const char *token, struct reply_page *page)
{
	struct remote_request request = { .call = call, .action = "list" };
	char *start = text_printf("%s%s%s", s3_of(call)->prefix, directory, prefix);
	char items[32];

	snprintf(items, sizeof(items), "%zu", driver_limit("PAGE_ITEMS", PAGE_ITEMS));
	request.out_of_memory = !start;
	remote_add_query(&request, "list-type", "2");
	remote_add_query(&request, "encoding-type", "url");
	remote_add_query(&request, "delimiter", "/");
	remote_add_query(&request, "max-keys", items);
	remote_add_query(&request, "prefix", start);
	remote_add_query(&request, "continuation-token", token);

	bool ok = s3_read_page(&request, page);

	if (ok)
		strip_names(page, directory);
	remote_request_free(&request);
	free(start);
	return ok ? STORE_OK : STORE_FAILED;
}

static void close_store(struct store *store)
{
	struct s3_store *s3 = (struct s3_store *)store;

	if (s3->chain)
		credentials_close(s3->chain);
	url_free(&s3->endpoint);
	pthread_mutex_destroy(&s3->lock);
	free(s3->bucket);
	free(s3->prefix);
}

static const struct remote_driver remote = { .get = remote_get, .put = put_object };
static const struct driver driver = {
	.backend = "s3",
	.stat = remote_stat,
	.remove = remove_object,
	.list = list_objects,
	.sweep = s3_sweep,
	.close = close_store,
	.remote = &remote,
	.multipart = &s3_multipart,
};

/* Servers disagree about what these mean. */
static bool has_odd_segment(const char *path)
{
	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length <= 2 && strspn(path, ".") == length)
			return true;
	}
	return false;
}

static bool read_location(struct s3_store *s3, struct error *error)
{
	struct store *store = &s3->remote.store;
	bool one = store_has(store, STORE_ONE_OBJECT);
	char *bucket = store->name + strlen("s3://");
	size_t length = strspn(bucket, LOWER_CASE_LABEL "ABCDEFGHIJKLMNOPQRSTUVWXYZ._");

	if (length == 0 || *bucket == '.' || (bucket[length] != '/' && bucket[length] != '\0'))
		return fail(error, ERROR_USAGE,
			    "cannot use the S3 URL: s3:// must be followed by a bucket's name "
			    "(give a host with --endpoint, and keys in the environment)");
	if (!one)
		url_trim_slashes(bucket, 0);

	const char *path = bucket + length + (bucket[length] == '/');

	if (has_odd_segment(path))
		return fail(error, ERROR_USAGE, "cannot use %s: its path has an empty, '.' or '..' segment",
			    store->name);
	if (one && (!*path || path[strlen(path) - 1] == '/'))
		return fail(error, ERROR_USAGE, "cannot use %s as a key: it names no object", store->name);
	s3->bucket = strndup(bucket, length);
	s3->prefix = text_printf("%s%s", path, one || !*path ? "" : "/");
	return (s3->bucket && s3->prefix) || fail_memory(error);
}

static bool read_endpoint(struct s3_store *s3, const char *endpoint, struct error *error)
{
	if (!url_parse(endpoint, NULL, &s3->endpoint, error))
		return fail(error, error->kind, "cannot use the S3 endpoint: %s", error->message);
	url_trim_slashes(s3->endpoint.path, 0);
	return (!s3->endpoint.query && !*s3->endpoint.login) ||
	       fail(error, ERROR_USAGE, "cannot use the S3 endpoint: it must not have a query or a password");
}

static bool read_settings(struct s3_store *s3, struct error *error)
{
	const struct credentials_settings *settings = credentials_settings(s3->chain);
	const char *region = settings->region ? settings->region : "us-east-1";
	const char *addressing = settings->addressing ? settings->addressing : "auto";

	if (!s3_is_region(region))
		return fail(error, ERROR_USAGE, "'%s' is not the name of a region, such as eu-west-1",
			    region);
	snprintf(s3->region, sizeof(s3->region), "%s", region);

	/* A dot in the bucket's name would not match AWS's certificate. */
	if (strcmp(addressing, "auto") == 0)
		s3->virtual_host =
			!settings->endpoint && s3->bucket[strspn(s3->bucket, LOWER_CASE_LABEL)] == '\0';
	else if (strcmp(addressing, "virtual") == 0)
		s3->virtual_host = true;
	else if (strcmp(addressing, "path") != 0)
		return fail(error, ERROR_USAGE,
			    "the addressing style must be auto, path or virtual, not '%s'", addressing);
	return (!settings->endpoint || read_endpoint(s3, settings->endpoint, error)) &&
	       remote_init(&s3->remote, &s3_dialect, settings->ca_bundle, error);
}

static bool check_object_settings(const struct store_config *config, struct error *error)
{
	const char *values[] = { config->storage_class, config->sse, config->sse_kms_key };

	for (size_t i = 0; i < COUNT_OF(values); i++)
		if (values[i] && strpbrk(values[i], " \t\r\n"))
			return fail(error, ERROR_USAGE,
				    "'%s' is no storage class, kind of encryption or KMS key", values[i]);
	return !config->sse || !config->sse_kms_key || text_starts_with(config->sse, "aws:kms") ||
	       fail(error, ERROR_USAGE, "a KMS key needs the encryption aws:kms, not %s", config->sse);
}

struct store *s3_new_store(const char *location, unsigned features, const struct store_config *config,
			   struct error *error)
{
	struct store *store =
		driver_new_store(&driver, sizeof(struct s3_store), strdup(location),
				 features | DRIVER_FILTERS | DRIVER_NEEDS_LENGTH, config, error);
	struct s3_store *s3 = (struct s3_store *)store;

	if (!store)
		return NULL;
	s3->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	if (read_location(s3, error) && check_object_settings(config, error))
		s3->chain = credentials_open(config, error);
	if (s3->chain && read_settings(s3, error))
		return store;
	store_close(store);
	return NULL;
}
