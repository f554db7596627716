/*
 * s3://BUCKET/PREFIX: where S3's buckets are, how requests to them are signed, and which refusals signing
 * again can mend. The requests themselves are those of protocol.h.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "store/registry.h"
#include "store/remote/bucket.h"
#include "store/s3/auth/credentials.h"
#include "store/s3/protocol.h"
#include "store/s3/reply.h"
#include "store/s3/sigv4.h"

struct s3_store {
	struct s3_bucket bucket;
	struct credentials_chain *chain;
	struct url endpoint; /* Zeroed for AWS itself, where it depends on the region. */
	bool virtual_host;

	_Atomic int64_t skew; /* How far the server's clock is ahead of ours. */
	pthread_mutex_t lock;
	char region[64]; /* Under `lock`. */
};

static struct s3_store *s3_of(const struct call *call)
{
	return (struct s3_store *)call->operation->backend;
}

/* Whether this could be the name of a region, and so part of a host's. */
static bool s3_is_region(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");

	return length > 0 && length < sizeof(((struct s3_store *)0)->region) && text[length] == '\0';
}

static void locate(struct remote_request *request, const char *name, struct buffer *url)
{
	struct s3_store *s3 = s3_of(request->call);
	const struct url *endpoint = &s3->endpoint;

	pthread_mutex_lock(&s3->lock);
	memcpy(request->signing.scope, s3->region, sizeof(s3->region));
	pthread_mutex_unlock(&s3->lock);

	buffer_printf(url, "%s://", endpoint->host ? endpoint->scheme : "https");
	if (s3->virtual_host)
		buffer_printf(url, "%s.", s3->bucket.name);
	if (endpoint->host)
		buffer_printf(url, "%s%s", endpoint->host, endpoint->path);
	else
		endpoint_append_s3(url, request->signing.scope, credentials_settings(s3->chain)->variant);
	if (!s3->virtual_host)
		buffer_printf(url, "/%s", s3->bucket.name);
	s3_append_path(&s3->bucket, name, url);
}

/*
 * A proxy on the way may drop any other header, such as Range or a gateway's own, and the signature must
 * survive that.
 */
static bool needs_signing(const char *header)
{
	static const char *const starts[] = { "x-amz-", "Content-", "If-None-Match:" };

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (strncasecmp(header, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

static bool sign(const struct sigv4_request *signature, const struct credentials *credentials,
		 struct strings *headers, struct error *error)
{
	CLEANUP(strings_free) struct strings covered = { 0 };

	for (size_t i = 0; i < headers->count; i++)
		if (needs_signing(headers->items[i]))
			strings_add(&covered, headers->items[i]);

	size_t first_added = covered.count;

	if (!sigv4_sign(signature, credentials, &covered, error))
		return false;
	for (size_t i = first_added; i < covered.count; i++)
		strings_add(headers, covered.items[i]);
	return true;
}

/* Without credentials a request goes unsigned, which a public bucket accepts. */
static bool authorize(struct remote_request *request, const char *url, struct strings *headers)
{
	struct call *call = request->call;
	struct s3_store *s3 = s3_of(call);
	struct credentials credentials = { 0 };
	enum credentials_result result = credentials_get(s3->chain, &credentials, call->cancel, call->error);

	if (result != CREDENTIALS_FOUND)
		return result == CREDENTIALS_NONE;
	request->signing.time = clock_wall() + s3->skew;
	request->signing.generation = credentials.generation;
	request->signing.temporary = credentials.session_token || credentials.expires;

	struct sigv4_request signature = { .method = request->wire.method,
					   .url = url,
					   .region = request->signing.scope,
					   .time = request->signing.time };
	bool ok = sign(&signature, &credentials, headers, call->error);

	credentials_free(&credentials);
	return ok;
}

static bool correct_region(struct remote_request *request)
{
	struct s3_store *s3 = s3_of(request->call);
	const char *region = transport_header(&request->reply, "x-amz-bucket-region");
	struct s3_reply body;

	s3_parse_reply(request->reply.body.data, request->reply.body.size, &body);
	if (!region || !*region)
		region = body.region;
	if (!s3_is_region(region) || strcmp(region, request->signing.scope) == 0)
		return false;
	pthread_mutex_lock(&s3->lock);
	snprintf(s3->region, sizeof(s3->region), "%s", region);
	pthread_mutex_unlock(&s3->lock);
	return true;
}

/* MinIO forgets a temporary key when it expires. */
static bool has_expired(const struct remote_request *request)
{
	return s3_code_is(request, "ExpiredToken") || s3_code_is(request, "TokenRefreshRequired") ||
	       (request->signing.temporary &&
		(s3_code_is(request, "InvalidAccessKeyId") || s3_code_is(request, "InvalidToken")));
}

static const char *explain_denial(struct remote_request *request, struct buffer *text)
{
	struct call *call = request->call;
	struct s3_store *s3 = s3_of(call);
	const char *origin = credentials_origin(s3->chain);
	struct credentials none = { 0 };
	struct error where;

	if (!request->signing.generation || !origin) {
		if (credentials_get(s3->chain, &none, call->cancel, &where) == CREDENTIALS_NONE)
			buffer_printf(text, "%s", where.message);
	} else if (has_expired(request))
		buffer_printf(text, "the credentials from %s have expired, or are wrong", origin);
	else if (s3_code_is(request, "SignatureDoesNotMatch") || s3_code_is(request, "InvalidAccessKeyId") ||
		 s3_code_is(request, "InvalidToken"))
		buffer_printf(text, "the credentials from %s are wrong", origin);
	else if (strcmp(request->wire.method, "GET") == 0 && request->name != s3_bucket_itself)
		buffer_printf(text,
			      "either the credentials from %s are wrong or may not read it, "
			      "or it does not exist and they lack s3:ListBucket, "
			      "without which a miss is answered with 403",
			      origin);
	else
		buffer_printf(text, "the credentials from %s are wrong, or do not allow this", origin);
	credentials_free(&none);
	return text->size ? buffer_text(text) : NULL;
}

static const char *diagnose(struct remote_request *request, struct buffer *text)
{
	struct call *call = request->call;
	long status = request->reply.status;
	bool expired = has_expired(request);

	if (status / 100 == 3 || status == 400 || status == 401 || status == 403) {
		bool moved = correct_region(request),
		     skewed = remote_correct_clock(request, &s3_of(call)->skew);

		if (moved || skewed ||
		    (expired && credentials_expire(s3_of(call)->chain, request->signing.generation)))
			call->retry.advice = RETRY_NOW;
	}
	if (s3_code_is(request, "RequestTimeTooSkewed"))
		return "set this machine's clock";
	if (status == 401 || status == 403 || expired || s3_code_is(request, "InvalidToken"))
		return explain_denial(request, text);
	if (status / 100 == 3 || s3_code_is(request, "AuthorizationHeaderMalformed"))
		return "check --region and --endpoint";
	if (status == 413 || s3_code_is(request, "EntityTooLarge"))
		return "lower --part-size, or raise the limit of the server or of a proxy before it";
	return status < 500 && status != 429 && !request->verdict.code[0] ? "is the endpoint an S3 service?"
									  : NULL;
}

/* A redirect that names a region is not followed, but signed for again. */
static void interpret(struct remote_request *request)
{
	if (request->reply.status / 100 == 3 && request->verdict.meaning == REMOTE_SUCCESS &&
	    !request->elsewhere && transport_header(&request->reply, "x-amz-bucket-region"))
		request->verdict.meaning = REMOTE_REFUSED;
	s3_interpret(request);
}

static const struct remote_dialect s3_dialect = {
	.locate = locate,
	.authorize = authorize,
	.interpret = interpret,
	.diagnose = diagnose,
	.create_only = "If-None-Match: *",
};

#define LOWER_CASE_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"

static void describe_object(struct remote_request *request)
{
	const struct store_config *config = &request->call->operation->backend->config;
	const char *sse = !config->sse && config->sse_kms_key ? "aws:kms" : config->sse;

	remote_add_header(request, "x-amz-storage-class", config->storage_class);
	remote_add_header(request, "x-amz-server-side-encryption", sse);
	remote_add_header(request, "x-amz-server-side-encryption-aws-kms-key-id", config->sse_kms_key);
}

static const struct s3_variant variant = {
	.mark_header = "x-amz-meta-cachepipe-upload",
	.completes_conditionally = true,
	.describe_object = describe_object,
};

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
		s3->virtual_host = !settings->endpoint &&
				   s3->bucket.name[strspn(s3->bucket.name, LOWER_CASE_LABEL)] == '\0';
	else if (strcmp(addressing, "virtual") == 0)
		s3->virtual_host = true;
	else if (strcmp(addressing, "path") != 0)
		return fail(error, ERROR_USAGE,
			    "the addressing style must be auto, path or virtual, not '%s'", addressing);
	if (settings->endpoint && !read_endpoint(s3, settings->endpoint, error))
		return false;
	s3->bucket.mixes_uploads = settings->endpoint != NULL;
	return remote_open(&s3->bucket.remote, &s3_dialect, settings->ca_bundle, error);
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

static bool open_store(struct backend *backend, struct error *error)
{
	struct s3_store *s3 = (struct s3_store *)backend;

	s3->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	s3->bucket.variant = &variant;
	s3->bucket.checksum = CHECKSUM_CRC32;
	if (!remote_read_bucket(backend,
				"a bucket's name (give a host with --endpoint, and keys in the environment)",
				&s3->bucket.name, &s3->bucket.prefix, error) ||
	    !check_object_settings(&backend->config, error))
		return false;
	if (text_ends_with(s3->bucket.name, "--x-s3"))
		return fail(error, ERROR_USAGE,
			    "cannot use %s: it is an S3 directory bucket (S3 Express One Zone), which has "
			    "hosts and sessions of "
			    "its own (use a general purpose bucket)",
			    backend->name);
	s3->chain = credentials_open(&backend->config, error);
	return s3->chain && read_settings(s3, error);
}

static void close_store(struct backend *backend)
{
	struct s3_store *s3 = (struct s3_store *)backend;

	if (s3->chain)
		credentials_close(s3->chain);
	url_free(&s3->endpoint);
	pthread_mutex_destroy(&s3->lock);
	s3_close_bucket(&s3->bucket);
}

const struct driver s3_driver = {
	.name = "s3",
	.size = sizeof(struct s3_store),
	.features = DRIVER_FILTERS | DRIVER_NEEDS_LENGTH | DRIVER_EXACT_TAGS,
	.open = open_store,
	.close = close_store,
	.stat = remote_stat,
	.remove = s3_remove,
	.list = s3_list,
	.sweep = s3_sweep,
	.remote = &s3_remote,
	.multipart = &s3_multipart,
};

/* Google's signed URLs are a copy of S3's. */
const struct remote_signer s3_signer = {
	.parameters = { "X-Amz-Signature", "X-Goog-Signature" },
	.checks_md5 = true,
	.interpret = s3_interpret,
};

/* These signatures cover Content-MD5, even when there is none. */
const struct remote_signer s3_old_signer = { .parameters = { "Signature" }, .interpret = s3_interpret };
