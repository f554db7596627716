#include "store/s3/s3.h"

#include <stdio.h>
#include <string.h>

#include "store/remote/bucket.h"
#include "store/s3/dialect.h"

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
