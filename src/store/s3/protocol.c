#include "store/s3/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "store/remote/bucket.h"
#include "store/s3/reply.h"

/*
 * Having the server check each body. CRC-32 comes first, since it costs next to nothing. A server that
 * refuses it gets Content-MD5, and so does one that passes it over, which shows in its not being repeated in
 * the reply.
 */

#define CRC32_HEADER "x-amz-checksum-crc32"

/* Adds the header by which the server checks `source`. */
static bool s3_add_checksum(struct remote_request *request, const struct transport_source *source,
			    enum checksum_kind kind, struct checksum *checksum)
{
	if (!checksum_of(source, kind, checksum, request->call->error))
		return false;
	if (checksum->base64[0])
		remote_add_header(request, kind == CHECKSUM_CRC32 ? CRC32_HEADER : "Content-MD5",
				  checksum->base64);
	return true;
}

static void give_up(const struct remote_request *request, enum checksum_kind kind)
{
	int expected = (int)kind;

	atomic_compare_exchange_strong(&s3_bucket_of(request->call)->checksum, &expected, expected + 1);
}

/* Some servers do not say which header it is that they do not know. */
static bool is_vague(const struct remote_request *request)
{
	if (request->verdict.meaning == REMOTE_UNIMPLEMENTED)
		return !request->create_only;
	return s3_code_is(request, "InvalidArgument") || s3_code_is(request, "InvalidRequest") ||
	       s3_code_is(request, "UnsupportedHeader");
}

static bool mentions(const struct remote_request *request, const char *word)
{
	return strcasestr(buffer_text(&request->reply.body), word) != NULL;
}

static bool is_objection(const struct remote_request *request)
{
	enum remote_meaning meaning = request->verdict.meaning;

	return meaning == REMOTE_UNIMPLEMENTED || (meaning == REMOTE_REFUSED && request->reply.status == 400);
}

/* After the refusal of a part: whether it was for lack of the CRC-32 that its upload was begun with. */
static bool s3_wants_crc32(const struct remote_request *request)
{
	return is_objection(request) && mentions(request, "crc32");
}

/* After a refusal: whether it was of the `kind` of checksum, in which case the next is used from now on. */
static bool s3_refuses_checksum(const struct remote_request *request, enum checksum_kind kind)
{
	/* After CRC-32, a word about MD5 is a demand for it. */
	bool is_meant = mentions(request, "MD5");

	if (kind == CHECKSUM_CRC32)
		is_meant |= mentions(request, "checksum") || mentions(request, "crc32") || is_vague(request);
	if (kind == CHECKSUM_NONE || !is_objection(request) || !is_meant)
		return false;
	give_up(request, kind);
	return true;
}

/*
 * After a PUT that was accepted: whether the server has passed the checksum over, and its ETag shows other
 * bytes.
 */
static bool s3_stored_other_bytes(const struct remote_request *request, enum checksum_kind kind)
{
	const char *etag = transport_header(&request->reply, "ETag");
	struct error ignored;
	struct checksum md5;

	if (kind != CHECKSUM_CRC32 || transport_header(&request->reply, CRC32_HEADER))
		return false;
	give_up(request, kind);

	/* An ETag is usually the MD5. Where it is something else, one body is sent twice. */
	return etag && checksum_of(request->wire.source, CHECKSUM_MD5, &md5, &ignored) &&
	       !strcasestr(etag, md5.hex);
}

/* Whole objects, listings, and what S3's error codes mean. */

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

/* Adds the headers of a new object. */
static void s3_describe_object(struct remote_request *request)
{
	const struct s3_variant *variant = s3_bucket_of(request->call)->variant;

	remote_add_header(request, "Content-Type", remote_media_type(request));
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

/* Sends a request for a page of objects or of uploads, and takes the store's prefix off their names. */
static enum store_result s3_read_page(struct remote_request *request, const char *size_parameter,
				      struct page *page)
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

/* Uploads in parts. An upload's `variant` is the kind of checksum that it was begun with. */

/* An upload whose id was never heard cannot be aborted, so that reply is waited for even after a signal. */
#define BEGIN_GRACE (400 * MILLISECOND)

/* Minutes of the whitespace that comes while S3 joins the parts. */
#define COMPLETE_LIMIT MIB

static enum store_result take_id(struct remote_request *request, struct multipart *upload)
{
	struct s3_reply body;

	s3_parse_reply(request->reply.body.data, request->reply.body.size, &body);
	if (!body.upload_id[0])
		return remote_failed_for_now(request, "the server gave the upload no id");
	upload->begun = reply_date(transport_header(&request->reply, "Date"));
	upload->id = text_copy(body.upload_id);
	return STORE_OK;
}

static enum store_result begin_upload(struct call *call, struct multipart *upload)
{
	const struct s3_bucket *bucket = s3_bucket_of(call);
	struct remote_request request = { .call = call,
					  .action = "upload",
					  .wire = { .method = "POST", .body = "", .grace = BEGIN_GRACE },
					  .purpose = SPAN_METADATA };

	upload->variant = bucket->checksum;
	remote_add_query(&request, "uploads", "");
	remote_add_header(&request, bucket->variant->mark_header, upload->mark);
	if (upload->variant == CHECKSUM_CRC32)
		remote_add_header(&request, "x-amz-checksum-algorithm", "CRC32");
	s3_describe_object(&request);

	enum store_result result = remote_demand(&request);

	if (result == STORE_OK)
		result = take_id(&request, upload);
	else if (upload->variant == CHECKSUM_CRC32 && s3_refuses_checksum(&request, CHECKSUM_CRC32))
		call->retry.advice = RETRY_NOW;
	return remote_finish(&request, result);
}

/* The receipt is what the list of parts must say of this one. */
static enum store_result take_receipt(struct remote_request *request, const char *crc32, struct part *part)
{
	const char *etag = transport_header(&request->reply, "ETag");

	if (!etag || !*etag || strpbrk(etag, "<>&") || !request->reply.sent_all)
		return remote_failed_for_now(request, "the server did not acknowledge a part");
	if (crc32)
		part->receipt = text_printf("<ETag>%s</ETag><ChecksumCRC32>%s</ChecksumCRC32>", etag, crc32);
	else
		part->receipt = text_printf("<ETag>%s</ETag>", etag);
	return STORE_OK;
}

static enum store_result judge_part(struct remote_request *request, enum checksum_kind kind,
				    const struct checksum *checksum, struct part *part)
{
	if (s3_stored_other_bytes(request, kind)) {
		remote_failed_for_now(request, "the server's ETag is not that of the part that was sent");
		request->call->retry.advice = RETRY_NOW;
		return STORE_FAILED;
	}

	bool was_checked =
		kind == CHECKSUM_CRC32 && transport_header(&request->reply, "x-amz-checksum-crc32");

	return take_receipt(request, was_checked ? checksum->base64 : NULL, part);
}

static enum store_result put_part(struct call *call, const struct multipart *upload, struct part *part)
{
	struct remote_request request = { .call = call, .offset = part->offset };
	enum checksum_kind kind = s3_bucket_of(call)->checksum;
	struct checksum checksum;
	char digits[32];

	snprintf(digits, sizeof(digits), "%zu", part->number);
	remote_add_query(&request, "partNumber", digits);
	remote_add_query(&request, "uploadId", upload->id);
	remote_set_body(&request, part->source);

	enum store_result result = s3_add_checksum(&request, part->source, kind, &checksum)
					   ? remote_perform(&request)
					   : STORE_FAILED;

	if (result == STORE_OK) {
		result = judge_part(&request, kind, &checksum, part);
	} else if (result == STORE_FAILED && s3_refuses_checksum(&request, kind)) {
		/* An upload that was begun for one kind of checksum may take no other. */
		if (upload->variant == CHECKSUM_CRC32)
			call->error->kind = ERROR_REUPLOAD;
		else
			call->retry.advice = RETRY_NOW;
	} else if (result == STORE_FAILED && upload->variant == CHECKSUM_CRC32 && s3_wants_crc32(&request)) {
		call->error->kind = ERROR_REUPLOAD;
	}
	return remote_finish(&request, result);
}

static void list_parts(const struct strings *receipts, struct buffer *xml)
{
	buffer_printf(xml, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
	for (size_t i = 0; i < receipts->count; i++)
		buffer_printf(xml, "<Part><PartNumber>%zu</PartNumber>%s</Part>", i + 1, receipts->items[i]);
	buffer_printf(xml, "</CompleteMultipartUpload>");
}

/* The status is sent before the work is done, so a 200 means nothing without its body. */
static enum store_result judge_completion(struct remote_request *request)
{
	struct s3_reply body;

	if (remote_succeeded(request)) {
		s3_parse_reply(request->reply.body.data, request->reply.body.size, &body);
		if (strcmp(body.root, "CompleteMultipartUploadResult") == 0)
			return STORE_OK;
		if (!body.code[0])
			return remote_failed_for_now(
				request, "the server did not confirm that the upload is complete");
		remote_interpret(request);
	}
	if (request->verdict.meaning == REMOTE_TAKEN)
		return STORE_EXISTS;

	/* After a race for the key, AWS lets an upload only start over. */
	if (request->verdict.meaning == REMOTE_MISSING || s3_code_is(request, "ConditionalRequestConflict"))
		return STORE_MISSING;
	return remote_refused(request);
}

static enum store_result send_completion(struct call *call, const struct multipart *upload,
					 const struct strings *receipts)
{
	struct remote_request request = { .call = call,
					  .action = "complete the upload of",
					  .wire = { .method = "POST", .reply_limit = COMPLETE_LIMIT },
					  .purpose = SPAN_METADATA };
	CLEANUP(buffer_free) struct buffer xml = { 0 };

	list_parts(receipts, &xml);
	request.wire.body = buffer_text(&xml);
	request.wire.digest_timeout =
		remote_digest_timeout(&request, receipts->count * s3_limits.parts.least_size);
	remote_add_query(&request, "uploadId", upload->id);
	remote_add_header(&request, "Content-Type", "application/xml");
	if (s3_bucket_of(call)->variant->completes_conditionally)
		remote_add_condition(&request, upload->overwrite);

	enum store_result result =
		remote_finish(&request, remote_send(&request) ? judge_completion(&request) : STORE_FAILED);

	return result;
}

static enum store_result complete_upload(struct call *call, const struct multipart *upload,
					 const struct strings *receipts)
{
	const struct s3_variant *variant = s3_bucket_of(call)->variant;

	/*
	 * Where the server would replace another writer's object, a last look leaves one round trip to the
	 * race.
	 */
	if (!variant->completes_conditionally && !upload->overwrite) {
		enum store_result found = remote_find_mark(call, variant->mark_header, upload->mark);

		if (found == STORE_OK || found == STORE_EXISTS)
			return found;
	}

	enum store_result result = send_completion(call, upload, receipts);

	/* This attempt or an earlier one may have worked, and only its reply been lost. */
	if (result != STORE_OK && remote_find_mark(call, variant->mark_header, upload->mark) == STORE_OK)
		return STORE_OK;
	return result;
}

static enum store_result s3_abort(struct call *call, const char *name, const char *id)
{
	struct remote_request request = { .call = call,
					  .action = "abort an unfinished upload to",
					  .wire.method = "DELETE",
					  .name = name,
					  .purpose = SPAN_METADATA };

	remote_add_query(&request, "uploadId", id);
	return remote_finish(&request, remote_perform(&request));
}

static enum store_result abort_upload(struct call *call, const struct multipart *upload)
{
	return s3_abort(call, NULL, upload->id);
}

const struct multipart_driver s3_multipart = {
	.limits = &s3_limits.parts,
	.begin = begin_upload,
	.put = put_part,
	.complete = complete_upload,
	.abort = abort_upload,
};

/* Aborting the uploads that saves have abandoned, whose parts are billed until then. */

struct sweeper {
	const struct call *call;
	const struct sweep *sweep;
	size_t seen;
};

/* Here the request's prefix is a whole one in the bucket, and its directory is not used. */
static enum store_result list_uploads(struct call *call, const struct page_request *asked, struct page *page)
{
	struct remote_request request = { .call = call, .action = "list the unfinished uploads in" };

	remote_add_query(&request, "uploads", "");
	remote_add_query(&request, "prefix", *asked->prefix ? asked->prefix : NULL);
	if (asked->token) {
		size_t length = strcspn(asked->token, "\n");
		AUTO_FREE char *id = text_copy_part(asked->token, length);

		remote_add_query(&request, "key-marker", asked->token + length + 1);
		remote_add_query(&request, "upload-id-marker", length > 0 ? id : NULL);
	}
	return remote_finish(&request, s3_read_page(&request, "max-uploads", page));
}

static enum store_result find_upload(struct call *call, const struct page_item *item)
{
	struct remote_request request = { .call = call,
					  .action = "look at an unfinished upload in",
					  .wire.method = "GET",
					  .name = item->name,
					  .purpose = SPAN_METADATA };

	remote_add_query(&request, "max-parts", "1");
	remote_add_query(&request, "uploadId", item->id);
	return remote_finish(&request, remote_perform(&request));
}

/* Whether the upload is of a pack, or of a key that is being swept; and what to call it. */
static bool is_wanted(const struct sweeper *sweeper, const char *name, char key[KEY_LIMIT + 1],
		      const char **kind)
{
	const struct store *store = sweeper->call->operation->store;

	*kind = "";
	if (store_key_at(store, name, key))
		return text_starts_with(key, sweeper->sweep->prefix);
	*kind = "the pack ";
	return store->packs && store_key_at(store->packs, name, key);
}

static bool sweep_upload(void *context, const struct page_item *item, struct error *error)
{
	struct sweeper *sweeper = context;
	const struct sweep *sweep = sweeper->sweep;
	struct call call = call_aside(sweeper->call, error);
	bool is_old = item->id && item->modified != 0 && item->modified < sweep->before;
	enum store_result result = STORE_OK;
	char key[KEY_LIMIT + 1];
	const char *kind;

	sweeper->seen++;
	if (!is_old || !is_wanted(sweeper, item->name, key, &kind))
		return true;

	/* MinIO lists the uploads of other buckets too. */
	if (s3_bucket_of(&call)->mixes_uploads)
		result = CALL_WITH_RETRIES(&call, find_upload(&call, item));
	if (result == STORE_OK && !sweep->dry_run)
		result = CALL_WITH_RETRIES(&call, s3_abort(&call, item->name, item->id));
	if (result != STORE_OK)
		return result == STORE_MISSING;
	strings_addf(sweep->swept, "unfinished upload of %s%s", kind, key);
	return true;
}

bool s3_sweep(struct call *call, const struct sweep *sweep)
{
	const struct s3_bucket *bucket = s3_bucket_of(call);
	struct sweeper sweeper = { .call = call, .sweep = sweep };
	struct page_walk walk = { .fetch = list_uploads, .take = sweep_upload, .context = &sweeper };
	AUTO_FREE char *prefix = text_printf("%s%s", bucket->prefix, call->operation->store->directory);
	bool ok = page_walk(&walk, call, "", prefix) == STORE_OK;

	/* MinIO takes the prefix for a whole key. Without one it lists all, if the policy allows. */
	if (ok && sweeper.seen == 0 && *prefix && bucket->mixes_uploads &&
	    page_walk(&walk, call, "", "") != STORE_OK)
		ok = sweeper.seen == 0 && !cancel_raised(call->cancel);
	return ok;
}
