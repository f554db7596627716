/*
 * Ranged GETs. A server may answer with more than the range, with less, or with the whole object; each reply
 * says where its bytes belong, and only the wanted ones are passed on.
 *
 * All the ranges of a download must be of one version. If-Match asks the server to see to that, and each
 * reply's ETag is compared too. Some proxies and clusters make either fail for an object that has not
 * changed; once that has been seen, size and date have to do, and the archive's own digests catch the rest.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/number.h"
#include "store/remote/remote.h"

/* An attempt that moves this much earns the retries back. */
#define REAL_PROGRESS (64 * KIB)

/* Enough of an object's start to tell it from a web page. */
#define PREFIX_SIZE 127

/* From a server that ignores ranges, an object of this size is still read to get its tail. */
#define SMALL_OBJECT (64 * KIB)

struct receiver {
	struct remote_request *request;
	struct remote_fetch *fetch;
	size_t suffix; /* If not 0, so many last bytes are asked for, and the reply sets the fetch's range. */
	bool sent_if_match;
	bool accepted;
	uint64_t position;  /* In the object, of the next byte of the reply. */
	uint64_t reply_end; /* STORE_UNSIZED if it does not say. */
};

static uint64_t end_of(const struct remote_fetch *fetch)
{
	return fetch->pinned ? least(fetch->version.size, fetch->end) : fetch->end;
}

static bool fail_as_changed(struct error *error)
{
	return fail(error, ERROR_REPLACED, "it was replaced or removed during the download");
}

static struct store_version version_in(const struct remote_store *remote, const struct transport_reply *reply,
				       uint64_t size)
{
	struct store_version version = { .size = size,
					 .modified = reply_date(transport_header(reply, "Last-Modified")) };
	const char *etag = transport_header(reply, "ETag");

	if (etag && strlen(etag) < sizeof(version.tag) && !remote->changes_tags)
		snprintf(version.tag, sizeof(version.tag), "%s", etag);
	return version;
}

/* Where in the object the reply's body lies. False if that cannot be the answer to the request. */
static bool find_range(const struct receiver *receiver, const struct transport_reply *reply,
		       struct reply_range *range)
{
	const char *length = transport_header(reply, "Content-Length");
	const char *content_range = transport_header(reply, "Content-Range");

	*range = (struct reply_range){ 0 };
	if (!length || !reply_number(length, &range->total))
		range->total = STORE_UNSIZED;
	range->end = range->total;

	/* For an empty object, some servers make a range up. */
	if (reply->status != 206 || (range->total == 0 && !receiver->fetch->pinned))
		return true;
	return content_range && reply_content_range(content_range, range) &&
	       (receiver->suffix || range->start <= receiver->fetch->start);
}

/* Only the tag differs, on a server whose If-Match has failed. The next download will not go by tags. */
static void distrust_tags(struct remote_store *remote, const struct store_version *pinned,
			  const struct store_version *seen)
{
	if (remote->refuses_if_match && pinned->size == seen->size && pinned->modified == seen->modified) {
		remote->changes_tags = true;
		remote->backend.features &= ~(unsigned)DRIVER_EXACT_TAGS;
	}
}

static bool accept_reply(struct receiver *receiver, const struct transport_reply *reply, struct error *error)
{
	struct remote_store *remote = remote_of(receiver->request->call);
	struct remote_fetch *fetch = receiver->fetch;
	struct reply_range range;

	if (!find_range(receiver, reply, &range))
		return fail(error, ERROR_FAILED, "the server sent another range than was asked for");

	struct store_version version = version_in(remote, reply, range.total);
	bool has_ranges = reply->status == 206 && range.total != STORE_UNSIZED;

	if (fetch->pinned && !driver_same_version(&fetch->version, &version)) {
		distrust_tags(remote, &fetch->version, &version);
		return fail_as_changed(error);
	}
	if (!fetch->pinned) {
		fetch->version = version;
		fetch->has_ranges = has_ranges;
		fetch->redirected = receiver->request->elsewhere;
	}
	if (receiver->suffix) {
		fetch->start = range.start;
		fetch->end = has_ranges || range.total <= SMALL_OBJECT ? range.end : PREFIX_SIZE;
	} else if (reply->status == 200 && (fetch->start > 0 || fetch->end < range.total)) {
		remote->backend.features |= DRIVER_IGNORES_RANGES;
	}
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

	uint64_t stop = least(receiver->position, end);

	if (stop > fetch->start) {
		if (!fetch->deliver(fetch->context, (const char *)data + (fetch->start - first),
				    (size_t)(stop - fetch->start), error))
			return TRANSPORT_FAILED;
		fetch->start = stop;
	}

	/* A reply that ends here by itself leaves the connection fit for the next. */
	bool more_will_come = receiver->reply_end != end && receiver->reply_end != STORE_UNSIZED;
	bool has_surplus = receiver->position > end || (receiver->position == end && more_will_come);

	return has_surplus ? TRANSPORT_ENOUGH : TRANSPORT_MORE;
}

static enum store_result judge_body(struct receiver *receiver)
{
	struct remote_request *request = receiver->request;
	struct remote_fetch *fetch = receiver->fetch;
	struct call *call = request->call;

	if (!receiver->accepted && !accept_reply(receiver, &request->reply, call->error))
		return remote_failed(request);
	if (fetch->start >= end_of(fetch))
		return STORE_OK;

	bool came_whole = request->reply.status != 206 && receiver->position == fetch->start;

	if (fetch->version.size == STORE_UNSIZED && came_whole) {
		fetch->version.size = fetch->start;
		return STORE_OK;
	}

	/* A server may keep its ranges short on purpose. */
	call->retry.advice = receiver->position == receiver->reply_end ? RETRY_NOW : RETRY_LATER;
	error_set(call->error, ERROR_FAILED, "the reply ended early, at byte %" PRIu64, fetch->start);
	return remote_failed(request);
}

static enum store_result judge_reply(struct receiver *receiver)
{
	struct remote_request *request = receiver->request;
	struct remote_fetch *fetch = receiver->fetch;
	long status = request->reply.status;
	bool missing = request->verdict.meaning == REMOTE_MISSING;

	if (remote_succeeded(request))
		return judge_body(receiver);
	if (missing && !fetch->pinned)
		return STORE_MISSING;

	/* The range starts at the end: the object is empty, or its size was not known. */
	if (status == 416 && (!fetch->pinned || fetch->version.size == STORE_UNSIZED)) {
		fetch->version.size = fetch->start;
		return STORE_OK;
	}
	if (!fetch->pinned || !(missing || status == 412 || status == 416))
		return remote_refused(request);

	/* The reply to the same request without the condition will tell whether it has really changed. */
	if (status == 412 && receiver->sent_if_match) {
		remote_of(request->call)->refuses_if_match = true;
		request->call->retry.advice = RETRY_NOW;
	}
	fail_as_changed(request->call->error);
	return remote_failed(request);
}

static void ask_for_range(struct receiver *receiver)
{
	struct remote_request *request = receiver->request;
	const struct remote_fetch *fetch = receiver->fetch;
	uint64_t end = end_of(fetch);
	char range[64];

	if (receiver->suffix)
		snprintf(range, sizeof(range), "bytes=-%zu", receiver->suffix);
	else if (end == STORE_UNSIZED)
		snprintf(range, sizeof(range), "bytes=%" PRIu64 "-", fetch->start);
	else
		snprintf(range, sizeof(range), "bytes=%" PRIu64 "-%" PRIu64, fetch->start, end - 1);
	remote_add_header(request, "Range", range);
	receiver->sent_if_match = fetch->pinned && fetch->version.tag[0] == '"' && !fetch->redirected &&
				  !remote_of(request->call)->refuses_if_match;
	if (receiver->sent_if_match)
		remote_add_header(request, "If-Match", fetch->version.tag);
	request->wire.method = "GET";
	request->offset = fetch->start;
	request->size = end == STORE_UNSIZED ? 0 : end - fetch->start;
}

static enum store_result get(struct remote_request *request, struct remote_fetch *fetch, size_t suffix)
{
	struct receiver receiver = { .request = request, .fetch = fetch, .suffix = suffix };
	struct transport_sink sink = { .write = receive, .context = &receiver };
	enum store_result result = STORE_FAILED;

	ask_for_range(&receiver);
	request->wire.sink = &sink;
	if (remote_send(request))
		result = judge_reply(&receiver);
	else if (receiver.accepted && fetch->start >= end_of(fetch))
		result = STORE_OK; /* Once all that was wanted is here, it is no matter how the reply ends. */
	request->wire.sink = NULL;
	return result;
}

enum store_result remote_fetch(struct remote_request *request, struct remote_fetch *fetch)
{
	uint64_t start = fetch->start;

	request->action = "download";
	request->purpose = SPAN_DATA;

	enum store_result result = get(request, fetch, 0);

	if (fetch->start - start >= REAL_PROGRESS)
		retry_note_progress(&request->call->retry);
	return result;
}

enum store_result remote_get(struct call *call, struct remote_fetch *fetch)
{
	struct remote_request request = { .call = call };

	return remote_finish(&request, remote_fetch(&request, fetch));
}

static bool collect(void *buffer, const void *data, size_t size, struct error *error)
{
	return buffer_append(buffer, data, size) || fail_memory(error);
}

static bool is_web_page(const char *text)
{
	text += strspn(text, " \t\r\n\xef\xbb\xbf");
	return strncasecmp(text, "<!doctype html", strlen("<!doctype html")) == 0 ||
	       strncasecmp(text, "<html", strlen("<html")) == 0;
}

/* Behind a login page every key would seem to exist. */
static enum store_result refuse_web_page(struct remote_request *request)
{
	error_set(request->call->error, ERROR_FAILED,
		  "the reply is not an archive but an HTML page, perhaps a login page "
		  "(check the URL and the credentials)");
	return remote_failed(request);
}

/* The second round trip, which needs the size that the first has brought. */
static enum store_result fetch_tail(const struct remote_request *first, struct remote_fetch *fetch,
				    size_t size)
{
	struct remote_request request = { .call = first->call,
					  .action = first->action,
					  .url = first->url,
					  .anonymous = first->anonymous,
					  .purpose = first->purpose };

	fetch->end = fetch->version.size;
	fetch->start = fetch->end - least(size, fetch->end);

	enum store_result result = get(&request, fetch, 0);

	if (result == STORE_FAILED && request.call->error->kind == ERROR_REPLACED)
		request.call->retry.advice = RETRY_NOW;
	return remote_finish(&request, result);
}

/* A short GET, since the refusal of a HEAD would not say why, and a signed URL does not allow one. */
enum store_result remote_look(struct remote_request *request, struct look *look)
{
	const struct remote_dialect *dialect = remote_of(request->call)->dialect;
	size_t suffix = dialect->lacks_suffix_ranges ? 0 : look->tail_size;
	struct buffer seen = { 0 };
	struct remote_fetch fetch = { .end = suffix ? suffix : PREFIX_SIZE,
				      .deliver = collect,
				      .context = &seen };

	request->action = "look for";
	request->purpose = SPAN_METADATA;

	enum store_result result = get(request, &fetch, suffix);
	bool saw_start = fetch.start == seen.size;

	if (result == STORE_OK && dialect->has_login_pages && saw_start && is_web_page(buffer_text(&seen)))
		result = refuse_web_page(request);
	if (result == STORE_OK && look->tail_size && fetch.has_ranges && fetch.start < fetch.version.size) {
		seen.size = 0;
		result = fetch_tail(request, &fetch, look->tail_size);
	}

	size_t size = fetch.start == fetch.version.size ? least(seen.size, look->tail_size) : 0;

	if (result == STORE_OK && size > 0 &&
	    !collect(look->tail, seen.data + seen.size - size, size, request->call->error))
		result = STORE_FAILED;
	look->version = fetch.version;
	buffer_free(&seen);
	return result;
}

enum store_result remote_stat(struct call *call, struct look *look)
{
	struct remote_request request = { .call = call };

	return remote_finish(&request, remote_look(&request, look));
}
