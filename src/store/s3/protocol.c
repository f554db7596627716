/* Whole objects, listings, and what S3's error codes mean. */
#include "store/s3/protocol.h"

#include <stdio.h>
#include <stdlib.h>

#include "cachepipe/base/memory.h"
#include "store/s3/reply.h"

/* A page of the longest names, every byte of them escaped. */
#define PAGE_LIMIT (8 * MIB)

const char s3_bucket_itself[] = "";

void s3_close_bucket(struct s3_bucket *bucket)
{
	remote_close(&bucket->remote);
	free(bucket->name);
	free(bucket->prefix);
}

void s3_append_path(const struct s3_bucket *bucket, const char *name, struct buffer *url)
{
	if (name == s3_bucket_itself)
		return;
	buffer_printf(url, "/");
	url_append_path(url, bucket->prefix);
	url_append_path(url, name);
}

static bool has_passing_code(const struct remote_request *request)
{
	/* clang-format off */
	static const char *const codes[] = {
		/* The server's own trouble. */
		"InternalError", "ServiceUnavailable", "OperationAborted", "ConditionalRequestConflict",
		"RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete",
		/* Too many requests, in all the words that AWS's SDKs know. */
		"SlowDown", "Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled",
		"RequestThrottledException", "TooManyRequestsException", "RequestLimitExceeded", "LimitExceededException",
		"BandwidthLimitExceeded", "ProvisionedThroughputExceededException", "TransactionInProgressException",
		"EC2ThrottledException", "KMS.ThrottlingException",
		/* The body was damaged on its way. */
		"IncompleteBody", "BadDigest", "InvalidDigest", "XAmzContentChecksumMismatch", "XAmzContentSHA256Mismatch",
	};
	/* clang-format on */

	for (size_t i = 0; i < COUNT_OF(codes); i++)
		if (s3_code_is(request, codes[i]))
			return true;
	return false;
}

void s3_interpret(struct remote_request *request)
{
	struct remote_verdict *verdict = &request->verdict;

	if (s3_code_is(request, "NoSuchBucket")) {
		verdict->meaning = REMOTE_REFUSED;
		verdict->hint = "the bucket must be created first";
	} else if (s3_code_is(request, "NoSuchUpload")) {
		verdict->meaning = REMOTE_MISSING;
	} else if (s3_code_is(request, "PreconditionFailed") && request->create_only) {
		verdict->meaning = REMOTE_TAKEN;
	} else if (s3_code_is(request, "NotImplemented")) {
		verdict->meaning = REMOTE_UNIMPLEMENTED; /* Alibaba's OSS says so with a 400. */
	} else if (has_passing_code(request)) {
		verdict->meaning = REMOTE_PASSING;
	}
}

void s3_describe_object(struct remote_request *request)
{
	const struct s3_variant *variant = s3_bucket_of(request->call)->variant;

	remote_add_header(request, "Content-Type", "application/zstd");
	if (variant->describe_object)
		variant->describe_object(request);
}

static enum store_result put_checked(struct remote_request *request, const struct transport_source *source,
				     enum checksum_kind kind, bool overwrite)
{
	struct checksum checksum;

	s3_describe_object(request);
	if (!s3_add_checksum(request, source, kind, &checksum))
		return STORE_FAILED;

	enum store_result result = remote_put(request, source, overwrite);

	if (result == STORE_FAILED && s3_refuses_checksum(request, kind))
		request->call->retry.advice = RETRY_NOW;
	return result;
}

/* The object in place may be damaged. It is replaced by one that the server has checked, or else removed. */
static enum store_result put_again(const struct call *first, const struct transport_source *source)
{
	struct error ignored;
	struct call call = call_aside(first, first->error), removal = call_aside(first, &ignored);
	enum store_result result = CALL_WITH_RETRIES(&call, s3_remote.put(&call, source, true));

	if (result == STORE_FAILED)
		(void)remote_remove(&removal, NULL);
	return result;
}

static enum store_result put_object(struct call *call, const struct transport_source *source, bool overwrite)
{
	struct remote_request request = { .call = call };
	enum checksum_kind kind = s3_bucket_of(call)->checksum;
	enum store_result result = put_checked(&request, source, kind, overwrite);

	if (result == STORE_OK && s3_stored_other_bytes(&request, kind))
		result = put_again(call, source);
	return remote_finish(&request, result);
}

const struct remote_driver s3_remote = { .get = remote_get, .put = put_object };

/* S3 is as happy to delete what is not there, so only a look can tell. With `only`, there has been one. */
enum store_result s3_remove(struct call *call, const struct store_version *only)
{
	struct look look = { 0 };
	enum store_result result = only ? STORE_OK : remote_stat(call, &look);

	return result == STORE_OK ? remote_remove(call, only) : result;
}

enum store_result s3_read_page(struct remote_request *request, const char *size_parameter, struct page *page)
{
	struct call *call = request->call;
	const struct buffer *body = &request->reply.body;
	char items[32];

	snprintf(items, sizeof(items), "%u", s3_limits.page_items);
	remote_add_query(request, size_parameter, items);
	request->wire.method = "GET";
	request->wire.reply_limit = PAGE_LIMIT;
	request->name = s3_bucket_itself;
	request->purpose = SPAN_METADATA;
	if (remote_demand(request) != STORE_OK)
		return STORE_FAILED;
	if (!s3_parse_page(body->data, body->size, page, call->error)) {
		if (call->error->kind == ERROR_CORRUPT)
			call->retry.advice = RETRY_LATER;
		return remote_failed(request);
	}
	page_strip(page, s3_bucket_of(call)->prefix);
	return STORE_OK;
}

/* Some servers take only prefixes that end in a slash. */
static bool refuses_prefix(const struct remote_request *request)
{
	enum remote_meaning meaning = request->verdict.meaning;

	return meaning == REMOTE_UNIMPLEMENTED ||
	       (meaning == REMOTE_REFUSED && request->reply.status == 400 &&
		request->call->retry.advice == RETRY_NEVER);
}

enum store_result s3_list(struct call *call, const struct page_request *asked, struct page *page)
{
	struct backend *backend = call->operation->backend;
	struct remote_request request = { .call = call, .action = "list" };
	const char *prefix = backend_has(backend, DRIVER_FILTERS) ? asked->prefix : "";
	AUTO_FREE char *start = text_printf("%s%s%s", s3_bucket_of(call)->prefix, asked->directory, prefix);

	remote_add_query(&request, "list-type", "2");
	remote_add_query(&request, "encoding-type", "url");
	remote_add_query(&request, "delimiter", "/");
	remote_add_query(&request, "prefix", start);
	remote_add_query(&request, "continuation-token", asked->token);

	enum store_result result = s3_read_page(&request, "max-keys", page);

	if (result == STORE_OK) {
		page_strip(page, asked->directory);
	} else if (*prefix && !asked->token && refuses_prefix(&request)) {
		backend->features &= ~(unsigned)DRIVER_FILTERS;
		call->retry.advice = RETRY_NOW;
	}
	return remote_finish(&request, result);
}
