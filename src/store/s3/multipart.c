/* Uploads in parts. An upload's `variant` is the kind of checksum that it was begun with. */
#include <stdio.h>
#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "store/remote/bucket.h"
#include "store/s3/protocol.h"
#include "store/s3/reply.h"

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
	struct buffer xml = { 0 };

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

	buffer_free(&xml);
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

enum store_result s3_abort(struct call *call, const char *name, const char *id)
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
