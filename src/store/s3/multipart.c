/* S3's multipart uploads, and the sweeping of those that were abandoned. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "store/s3/s3.h"

#define MARK_HEADER "x-amz-meta-cachepipe-upload"

/* An upload whose id was never heard cannot be aborted, so that reply is waited for even after a signal. */
#define BEGIN_GRACE (400 * MILLISECOND)

/* Minutes of the whitespace that comes while S3 joins the parts. */
#define COMPLETE_LIMIT MIB

#define UPLOADS_A_PAGE 1000
#define MAX_UPLOAD_PAGES 1000

static bool fail_for_now(struct remote_request *request, const char *cause)
{
	request->call->advice = CALL_AGAIN_LATER;
	error_set(request->call->error, ERROR_FAILED, "%s", cause);
	return remote_failed(request);
}

static bool begin_upload(struct call *call, struct multipart *upload)
{
	struct remote_request request = { .call = call,
					  .action = "upload",
					  .wire = { .method = "POST", .body = "", .grace = BEGIN_GRACE },
					  .purpose = SPAN_METADATA };
	struct reply_s3 body;

	io_random_name(upload->mark, sizeof(upload->mark) - 1);
	remote_add_query(&request, "uploads", "");
	remote_add_header(&request, MARK_HEADER, upload->mark);
	s3_describe_object(&request);

	bool ok = remote_send(&request) && (remote_succeeded(&request) || remote_refused(&request));

	if (ok) {
		reply_s3(request.reply.body.data, request.reply.body.size, &body);
		ok = body.upload_id[0] || fail_for_now(&request, "the server gave the upload no id");
	}
	if (ok) {
		upload->begun = reply_date(transport_header(&request.reply, "Date"));
		upload->id = strdup(body.upload_id);
		ok = upload->id || fail_memory(call->error);
	}
	remote_request_free(&request);
	return ok;
}

static bool take_etag(struct remote_request *request, char **etag)
{
	const char *text = transport_header(&request->reply, "ETag");

	if (!text || !*text || strpbrk(text, "<>&") || !request->reply.sent_all)
		return fail_for_now(request, "the server did not acknowledge a part");
	*etag = strdup(text);
	return *etag || fail_memory(request->call->error);
}

static enum store_result put_part(struct call *call, const struct multipart *upload, size_t number,
				  uint64_t offset, const struct transport_source *source, char **etag)
{
	struct remote_request request = { .call = call,
					  .action = "upload",
					  .wire = { .method = "PUT", .source = source },
					  .purpose = SPAN_DATA,
					  .offset = offset,
					  .size = source->size };
	enum store_result result = STORE_FAILED;
	char digits[32];

	snprintf(digits, sizeof(digits), "%zu", number);
	remote_add_query(&request, "partNumber", digits);
	remote_add_query(&request, "uploadId", upload->id);
	if (remote_send(&request)) {
		if (remote_is_missing(&request))
			result = STORE_MISSING;
		else if (remote_succeeded(&request) ? take_etag(&request, etag) : remote_refused(&request))
			result = STORE_OK;
	}
	remote_request_free(&request);
	return result;
}

static bool list_parts(const struct strings *etags, struct buffer *xml)
{
	bool ok = buffer_printf(
		xml, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");

	for (size_t i = 0; ok && i < etags->count; i++)
		ok = buffer_printf(xml, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
				   etags->items[i]);
	return ok && buffer_printf(xml, "</CompleteMultipartUpload>");
}

/* The status is sent before the work is done, so a 200 means nothing without its body. */
static enum store_result judge_completion(struct remote_request *request, bool overwrite)
{
	struct reply_s3 body;

	reply_s3(request->reply.body.data, request->reply.body.size, &body);
	if (remote_succeeded(request) && strcmp(body.root, "CompleteMultipartUploadResult") == 0)
		return STORE_OK;
	if (remote_is_taken(request) || (!overwrite && strcmp(body.code, "PreconditionFailed") == 0))
		return STORE_EXISTS;

	/* After a race for the key, AWS lets an upload only start over. */
	if (remote_is_missing(request) || strcmp(body.code, "NoSuchUpload") == 0 ||
	    strcmp(body.code, "ConditionalRequestConflict") == 0)
		return STORE_MISSING;
	if (remote_succeeded(request) && !body.code[0])
		fail_for_now(request, "the server did not confirm that the upload is complete");
	else
		remote_refused(request);
	return STORE_FAILED;
}

static bool is_in_place(const struct call *call, const struct multipart *upload)
{
	struct error ignored;
	struct call aside = { .operation = call->operation, .cancel = call->cancel, .error = &ignored };
	struct remote_request request = { .call = &aside };
	struct store_object object;
	const char *mark = remote_look(&request, &object) == STORE_OK
				   ? transport_header(&request.reply, MARK_HEADER)
				   : NULL;
	bool ours = mark && strcmp(mark, upload->mark) == 0;

	remote_request_free(&request);
	return ours;
}

static enum store_result complete_upload(struct call *call, const struct multipart *upload,
					 const struct strings *etags, bool overwrite)
{
	struct remote_request request = { .call = call,
					  .action = "complete the upload of",
					  .wire = { .method = "POST", .reply_limit = COMPLETE_LIMIT },
					  .purpose = SPAN_METADATA };
	struct buffer xml = { 0 };

	request.out_of_memory = !list_parts(etags, &xml);
	request.wire.body = buffer_text(&xml);
	remote_add_query(&request, "uploadId", upload->id);
	remote_add_header(&request, "Content-Type", "application/xml");
	remote_add_condition(&request, overwrite);

	enum store_result result =
		remote_send(&request) ? judge_completion(&request, overwrite) : STORE_FAILED;

	remote_request_free(&request);
	buffer_free(&xml);

	/* This attempt or an earlier one may have worked, and only its reply been lost. */
	return result != STORE_OK && is_in_place(call, upload) ? STORE_OK : result;
}

static bool abort_named(struct call *call, const char *name, const char *id)
{
	struct remote_request request = { .call = call,
					  .action = "abort an unfinished upload to",
					  .wire.method = "DELETE",
					  .name = name,
					  .purpose = SPAN_METADATA };

	remote_add_query(&request, "uploadId", id);

	bool ok = remote_send(&request) &&
		  (remote_succeeded(&request) || remote_is_missing(&request) || remote_refused(&request));

	remote_request_free(&request);
	return ok;
}

static bool abort_upload(struct call *call, const struct multipart *upload)
{
	return abort_named(call, NULL, upload->id);
}

const struct multipart_driver s3_multipart = {
	.begin = begin_upload,
	.put = put_part,
	.complete = complete_upload,
	.abort = abort_upload,
};

static bool list_uploads(struct call *call, const char *prefix, const struct reply_page *last,
			 struct reply_page *page)
{
	struct remote_request request = { .call = call, .action = "list the unfinished uploads in" };
	char items[32];

	snprintf(items, sizeof(items), "%zu", driver_limit("PAGE_ITEMS", UPLOADS_A_PAGE));
	remote_add_query(&request, "uploads", "");
	remote_add_query(&request, "max-uploads", items);
	remote_add_query(&request, "prefix", *prefix ? prefix : NULL);
	remote_add_query(&request, "key-marker", last->next);
	remote_add_query(&request, "upload-id-marker", last->next_upload_id);
	reply_page_free(page);

	bool ok = s3_read_page(&request, page);

	remote_request_free(&request);
	return ok;
}

static enum store_result find_upload(struct call *call, const struct reply_item *item)
{
	struct remote_request request = { .call = call,
					  .action = "look at an unfinished upload in",
					  .wire.method = "GET",
					  .name = item->name,
					  .purpose = SPAN_METADATA };
	enum store_result result = STORE_FAILED;

	remote_add_query(&request, "max-parts", "1");
	remote_add_query(&request, "uploadId", item->upload_id);
	if (remote_send(&request)) {
		if (remote_is_missing(&request))
			result = STORE_MISSING;
		else if (remote_succeeded(&request) || remote_refused(&request))
			result = STORE_OK;
	}
	remote_request_free(&request);
	return result;
}

/* `model` only lends its operation, cancellation and error, so that each upload has retries of its own. */
static bool sweep_upload(const struct call *model, const struct sweep *sweep, const struct reply_item *item)
{
	struct call call = *model;
	char key[KEY_LIMIT + 1];
	enum store_result result = STORE_OK;

	if (!item->upload_id || item->modified == 0 || item->modified >= sweep->before ||
	    !naming_decode(item->name, key) || !text_starts_with(key, sweep->prefix))
		return true;

	/* MinIO lists the uploads of other buckets too. */
	if (s3_of(model)->endpoint.host) {
		do
			result = find_upload(&call, item);
		while (result == STORE_FAILED && call_retry(&call));
	}
	if (result != STORE_OK)
		return result == STORE_MISSING;
	while (!sweep->dry_run && !abort_named(&call, item->name, item->upload_id))
		if (!call_retry(&call))
			return false;
	return strings_addf(sweep->swept, "unfinished upload of %s", key) || fail_memory(call.error);
}

static bool sweep_under(const struct call *model, const struct sweep *sweep, const char *prefix, size_t *seen)
{
	struct reply_page last = { 0 };
	size_t pages = 0;
	bool ok;

	do {
		struct call call = *model;
		struct reply_page page = { 0 };

		do
			ok = list_uploads(&call, prefix, &last, &page);
		while (!ok && call_retry(&call));
		*seen += page.count;
		for (size_t i = 0; ok && i < page.count; i++)
			ok = sweep_upload(model, sweep, &page.items[i]);
		reply_page_free(&last);
		last = page;
		if (ok && last.next && ++pages == MAX_UPLOAD_PAGES)
			ok = fail(model->error, ERROR_FAILED,
				  "cannot list the unfinished uploads in %s: more than %d pages",
				  model->operation->source, MAX_UPLOAD_PAGES);
	} while (ok && last.next);
	reply_page_free(&last);
	return ok;
}

bool s3_sweep(struct call *call, const struct sweep *sweep)
{
	const struct s3_store *s3 = s3_of(call);
	size_t seen = 0;

	if (!sweep_under(call, sweep, s3->prefix, &seen))
		return false;
	if (seen > 0 || !*s3->prefix || !s3->endpoint.host)
		return true;

	/* MinIO takes the prefix for a whole key. Without one it lists all, if the policy allows. */
	return sweep_under(call, sweep, "", &seen) || (seen == 0 && !cancel_raised(call->cancel));
}
