/*
 * Ranged GETs. A server may answer with more than the range, with less, or with the whole object; each reply
 * says where its bytes belong, and only the wanted ones are passed on.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "store/remote/remote.h"

/* An attempt that moves this much earns the retries back. */
#define REAL_PROGRESS (64 * KIB)

/* Enough of an object's start to tell it from a web page. */
#define GLIMPSE_SIZE 127

struct receiver {
	struct remote_request *request;
	struct remote_fetch *fetch;
	bool accepted;
	uint64_t position;  /* In the object, of the next byte of the reply. */
	uint64_t reply_end; /* TRANSPORT_UNSIZED if it does not say. */
};

static uint64_t end_of(const struct remote_fetch *fetch)
{
	return fetch->pinned && fetch->version.size < fetch->end ? fetch->version.size : fetch->end;
}

static const char *opaque_part(const char *etag)
{
	return text_starts_with(etag, "W/") ? etag + 2 : etag;
}

static bool same_version(const struct remote_version *a, const struct remote_version *b)
{
	if (a->size != b->size && a->size != TRANSPORT_UNSIZED && b->size != TRANSPORT_UNSIZED)
		return false;
	if (a->etag[0] && b->etag[0])
		return strcmp(opaque_part(a->etag), opaque_part(b->etag)) == 0;
	return !a->modified || !b->modified || a->modified == b->modified;
}

static bool fail_as_changed(struct error *error)
{
	return fail(error, ERROR_CHANGED, "it was replaced or removed during the download");
}

/* Of a large object that comes whole, only the start is read, which tells a login page. */
static void place_suffix(struct remote_fetch *fetch, const struct reply_range *range, bool ranged)
{
	fetch->start = range->start;
	fetch->end = ranged || range->total <= REAL_PROGRESS ? range->end : GLIMPSE_SIZE;
	fetch->suffix = 0;
}

static bool accept_reply(struct receiver *receiver, const struct transport_reply *reply, struct error *error)
{
	struct remote_fetch *fetch = receiver->fetch;
	const char *etag = transport_header(reply, "ETag");
	const char *length = transport_header(reply, "Content-Length");
	const char *content_range = transport_header(reply, "Content-Range");
	struct remote_version version = { .modified = reply_date(transport_header(reply, "Last-Modified")),
					  .redirected = receiver->request->elsewhere };
	struct reply_range range = { 0 };

	if (etag && strlen(etag) < sizeof(version.etag))
		snprintf(version.etag, sizeof(version.etag), "%s", etag);
	if (!length || !reply_number(length, &range.total))
		range.total = TRANSPORT_UNSIZED;
	range.end = range.total;

	/* For an empty object, some servers make a range up. */
	if (reply->status == 206 && (range.total > 0 || fetch->pinned)) {
		if (!content_range || !reply_content_range(content_range, &range) ||
		    (range.start > fetch->start && !fetch->suffix))
			return fail(error, ERROR_FAILED, "the server sent another range than was asked for");
		version.ranges = range.total != REPLY_UNKNOWN;
	}
	version.size = range.total;
	if (fetch->suffix)
		place_suffix(fetch, &range, version.ranges);
	if (!fetch->pinned)
		fetch->version = version;
	else if (!same_version(&fetch->version, &version))
		return fail_as_changed(error);
	fetch->pinned = receiver->accepted = true;
	receiver->position = range.start;
	receiver->reply_end = range.end;
	return true;
}

static enum transport_flow receive(void *context, const struct transport_reply *reply, const void *data,
				   size_t size, struct error *error)
{
	struct receiver *receiver = context;
	struct remote_fetch *fetch = receiver->fetch;

	if (!receiver->accepted && !accept_reply(receiver, reply, error))
		return TRANSPORT_FAILED;

	uint64_t first = receiver->position, end = end_of(fetch);

	receiver->position += size;

	uint64_t stop = receiver->position < end ? receiver->position : end;

	if (stop > fetch->start) {
		if (!fetch->deliver(fetch->context, (const char *)data + (fetch->start - first),
				    (size_t)(stop - fetch->start), error))
			return TRANSPORT_FAILED;
		fetch->start = stop;
	}

	/* A reply that ends here by itself leaves the connection fit for the next. */
	bool surplus = receiver->position > end || (receiver->position == end && receiver->reply_end != end &&
						    receiver->reply_end != TRANSPORT_UNSIZED);

	return surplus ? TRANSPORT_ENOUGH : TRANSPORT_MORE;
}

static bool judge_body(struct receiver *receiver)
{
	struct remote_request *request = receiver->request;
	struct remote_fetch *fetch = receiver->fetch;
	struct call *call = request->call;

	if (!receiver->accepted && !accept_reply(receiver, &request->reply, call->error))
		return remote_failed(request);
	if (fetch->start >= end_of(fetch))
		return true;
	if (fetch->version.size == TRANSPORT_UNSIZED && request->reply.status != 206 &&
	    receiver->position == fetch->start) {
		fetch->version.size = fetch->start;
		return true;
	}

	/* A server may keep its ranges short on purpose. */
	call->advice = receiver->position == receiver->reply_end ? CALL_AGAIN_NOW : CALL_AGAIN_LATER;
	error_set(call->error, ERROR_FAILED, "the reply ended early, at byte %" PRIu64, fetch->start);
	return remote_failed(request);
}

static enum store_result judge_reply(struct receiver *receiver)
{
	struct remote_request *request = receiver->request;
	struct remote_fetch *fetch = receiver->fetch;
	long status = request->reply.status;
	bool missing = remote_is_missing(request);

	if (remote_succeeded(request))
		return judge_body(receiver) ? STORE_OK : STORE_FAILED;
	if (missing && !fetch->pinned)
		return STORE_MISSING;

	/* The range starts at the end: the object is empty, or its size was not known. */
	if (status == 416 && (!fetch->pinned || fetch->version.size == TRANSPORT_UNSIZED)) {
		fetch->version.size = fetch->start;
		return STORE_OK;
	}
	if (fetch->pinned && (missing || status == 412 || status == 416)) {
		fail_as_changed(request->call->error);
		remote_failed(request);
	} else {
		remote_refused(request);
	}
	return STORE_FAILED;
}

static enum store_result get(struct remote_request *request, struct remote_fetch *fetch)
{
	struct receiver receiver = { .request = request, .fetch = fetch };
	struct transport_sink sink = { .write = receive, .context = &receiver };
	uint64_t start = fetch->start, end = end_of(fetch);
	char range[64];

	if (fetch->suffix)
		snprintf(range, sizeof(range), "bytes=-%zu", fetch->suffix);
	else if (end == TRANSPORT_UNSIZED)
		snprintf(range, sizeof(range), "bytes=%" PRIu64 "-", start);
	else
		snprintf(range, sizeof(range), "bytes=%" PRIu64 "-%" PRIu64, start, end - 1);
	remote_add_header(request, "Range", range);
	if (fetch->pinned && fetch->version.etag[0] == '"' && !fetch->version.redirected)
		remote_add_header(request, "If-Match", fetch->version.etag);
	request->wire.method = "GET";
	request->wire.sink = &sink;
	request->offset = start;
	request->size = end == TRANSPORT_UNSIZED ? 0 : end - start;

	/* Once all that was wanted is here, it is no matter how the reply ends. */
	enum store_result result = remote_send(request) ? judge_reply(&receiver)
				   : receiver.accepted && fetch->start >= end_of(fetch) ? STORE_OK
											: STORE_FAILED;

	request->wire.sink = NULL;
	if (fetch->start - start >= REAL_PROGRESS)
		request->call->retries = request->call->corrections = 0;
	return result;
}

enum store_result remote_get(struct call *call, struct remote_fetch *fetch)
{
	struct remote_request request = { .call = call, .action = "download", .purpose = SPAN_DATA };
	enum store_result result = get(&request, fetch);

	remote_request_free(&request);
	return result;
}

static bool add_to_glimpse(void *context, const void *data, size_t size, struct error *error)
{
	return buffer_append(context, data, size) || fail_memory(error);
}

static bool is_web_page(const char *text)
{
	text += strspn(text, " \t\r\n\xef\xbb\xbf");
	return strncasecmp(text, "<!doctype html", strlen("<!doctype html")) == 0 ||
	       strncasecmp(text, "<html", strlen("<html")) == 0;
}

/* A short GET, since the refusal of a HEAD would not say why, and a presigned URL does not allow one. */
enum store_result remote_look(struct remote_request *request, struct store_object *object)
{
	struct call *call = request->call;
	struct buffer glimpse = { 0 };
	struct remote_fetch fetch = { .end = call->tail ? call->tail_size : GLIMPSE_SIZE,
				      .suffix = call->tail ? call->tail_size : 0,
				      .deliver = add_to_glimpse,
				      .context = &glimpse };

	request->action = "look for";
	request->purpose = SPAN_METADATA;

	enum store_result result = get(request, &fetch);

	bool is_page = fetch.start == glimpse.size && is_web_page(buffer_text(&glimpse));

	if (result == STORE_OK && call->tail && glimpse.size > 0 && fetch.start == fetch.version.size) {
		size_t size = glimpse.size < call->tail_size ? glimpse.size : call->tail_size;

		if (!add_to_glimpse(call->tail, glimpse.data + glimpse.size - size, size, call->error))
			result = STORE_FAILED;
	}
	buffer_free(&glimpse);
	if (result != STORE_OK)
		return result;
	object->size = fetch.version.size == TRANSPORT_UNSIZED ? 0 : fetch.version.size;
	object->modified = fetch.version.modified;

	/* Behind a login page every key would seem to exist. S3 has none. */
	if (!request->signing.region[0] && is_page) {
		error_set(request->call->error, ERROR_FAILED,
			  "the reply is not an archive but an HTML page, perhaps a login page "
			  "(check the URL and the credentials)");
		remote_failed(request);
		return STORE_FAILED;
	}
	return STORE_OK;
}

enum store_result remote_stat(struct call *call, struct store_object *object)
{
	struct remote_request request = { .call = call };
	enum store_result result = remote_look(&request, object);

	remote_request_free(&request);
	return result;
}
