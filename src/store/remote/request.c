#include "store/remote/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"

#define MAX_REDIRECTS 8

/* A body that is worth a round trip to be spared. */
#define LARGE_BODY MIB

static struct remote_store *store_of(const struct remote_request *request)
{
	return (struct remote_store *)request->call->operation->store;
}

bool remote_init(struct remote_store *remote, const struct remote_dialect *dialect, const char *cacert,
		 struct error *error)
{
	if (cacert && access(cacert, R_OK) != 0) {
		error_set_errno(error, "cannot read the CA file %s", cacert);
		error->kind = ERROR_USAGE;
		return false;
	}
	remote->dialect = dialect;
	remote->cacert = cacert;
	remote->store.transport = transport_open(error);
	return remote->store.transport != NULL;
}

void remote_add_header(struct remote_request *request, const char *name, const char *value)
{
	if (value && !strings_addf(&request->headers, "%s: %s", name, value))
		request->out_of_memory = true;
}

void remote_add_query(struct remote_request *request, const char *name, const char *value)
{
	struct buffer *query = &request->query;

	if (value &&
	    !(buffer_printf(query, "%c%s=", query->size ? '&' : '?', name) && url_append_value(query, value)))
		request->out_of_memory = true;
}

#define CONDITION "If-None-Match"

void remote_add_condition(struct remote_request *request, bool overwrite)
{
	if (!overwrite && !store_of(request)->refuses_conditions)
		remote_add_header(request, CONDITION, "*");
}

static bool is_conditional(const struct remote_request *request)
{
	for (size_t i = 0; i < request->headers.count; i++)
		if (text_starts_with(request->headers.items[i], CONDITION))
			return true;
	return false;
}

/* Older MinIO answers a write as it would a read, with 304. */
bool remote_is_taken(const struct remote_request *request)
{
	return (request->reply.status == 412 || request->reply.status == 304) && is_conditional(request);
}

void remote_request_free(struct remote_request *request)
{
	transport_reply_free(&request->reply);
	strings_free(&request->headers);
	buffer_free(&request->query);
}

bool remote_failed(struct remote_request *request)
{
	struct call *call = request->call;

	if (!cancel_check(call->cancel, call->error))
		return false;

	enum error_kind kind = call->error->kind;

	return fail(call->error, kind == ERROR_CHANGED || kind == ERROR_REUPLOAD ? kind : ERROR_FAILED,
		    "cannot %s %s: %s", request->action, call->operation->source, call->error->message);
}

/* A miss, a taken key and a redirect are answers, and no errors. */
static void report_reply(const struct remote_request *request, struct span *span, bool answered)
{
	const struct transport_reply *reply = &request->reply;
	long code = reply->status;
	char status[32];

	bool expected = code < 400 || code == 404 || code == 410 || code == 416 || remote_is_taken(request) ||
			(request->probing && (code < 500 || code == 501));

	span->bytes = request->wire.source ? reply->sent : code / 100 == 2 ? reply->received : 0;

	/* What was asked for is known only now if it ran to the end of the object, or past it. */
	if (answered && expected)
		span->size = span->bytes;
	snprintf(status, sizeof(status), "HTTP %ld", code);
	monitor_finish(span, !answered ? request->call->error->message : expected ? "ok" : status);
}

static bool exchange(struct remote_request *request, const char *url, const struct strings *headers)
{
	const struct remote_store *remote = store_of(request);
	struct call *call = request->call;
	struct transport_request wire = request->wire;
	struct span span;

	wire.url = url;
	wire.headers = headers;
	wire.cacert = remote->cacert;
	wire.netrc = !request->elsewhere && remote->login && !*remote->login;
	wire.fresh = call->repeats > 0;
	wire.stall_timeout = remote->store.config->stall_timeout;
	if (call->deadline)
		wire.timeout = call->deadline > clock_now() + MILLISECOND ? call->deadline - clock_now()
									  : MILLISECOND;

	/* A server may refuse chunks; and one that hung up on the last body may have tried to say why. */
	wire.expect = wire.source && (wire.source->size == TRANSPORT_UNSIZED ||
				      (call->repeats > 0 && wire.source->size > LARGE_BODY));

	transport_reply_free(&request->reply);
	call_start_request(call, &span, wire.method, request->purpose, request->offset, request->size);

	bool answered =
		transport_send(remote->store.transport, &wire, &request->reply, call->cancel, call->error);

	report_reply(request, &span, answered);
	if (!answered && request->reply.transient)
		call->advice = CALL_AGAIN_LATER;
	return answered;
}

static bool send_to(struct remote_request *request, const struct url *url)
{
	const struct remote_store *remote = store_of(request);
	const char *login = *url->login || request->elsewhere || !remote->login ? url->login : remote->login;
	char *text = text_printf("%s://%s%s%s%s%s", url->scheme, login, url->host, url->path,
				 url->query ? "?" : "", url->query ? url->query : "");
	struct strings headers = { 0 };
	bool ok = text != NULL;

	for (size_t i = 0; ok && i < request->headers.count; i++)
		ok = strings_add(&headers, request->headers.items[i]);
	ok = (ok || fail_memory(request->call->error)) &&
	     (request->elsewhere || remote->dialect->authorize(request, text, &headers)) &&
	     exchange(request, text, &headers);
	strings_free(&headers);
	free(text);
	return ok;
}

static const char *redirect_of(const struct remote_request *request)
{
	long status = request->reply.status;
	bool reads = strcmp(request->wire.method, "GET") == 0;

	/* S3 names a region to be signed for; and a write sent to "see other" has met a login page. */
	if (request->signing.region[0] && !request->elsewhere &&
	    transport_header(&request->reply, "x-amz-bucket-region"))
		return NULL;
	if (status == 301 || status == 307 || status == 308 || (reads && (status == 302 || status == 303)))
		return transport_header(&request->reply, "Location");
	return NULL;
}

/* Replaces `url` with where it redirects. Once off the origin, a request never gets its secrets back. */
static bool follow(struct remote_request *request, struct url *url, const char *location)
{
	struct error *error = request->call->error;
	char *base = text_printf("%s://%s%s", url->scheme, url->host, url->path);
	struct url next;

	if (!base)
		return fail_memory(error);

	bool ok = url_parse(location, base, &next, error);

	free(base);
	if (!ok)
		return fail(error, ERROR_FAILED, "it redirects to a URL that cannot be used: %s",
			    error->message);
	if (strcmp(url->scheme, "https") == 0 && strcmp(next.scheme, "https") != 0)
		ok = fail(error, ERROR_FAILED,
			  "it redirects from https to http://%s, which is never followed", next.host);
	request->elsewhere |= !url_same_origin(url, &next);
	url_free(url);
	*url = next;
	return ok;
}

static bool locate(struct remote_request *request, struct url *url)
{
	const char *name = request->name ? request->name : request->call->operation->name.text;
	struct buffer text = { 0 };
	bool ok = !request->out_of_memory && store_of(request)->dialect->locate(request, name, &text) &&
		  buffer_append(&text, request->query.data, request->query.size);

	ok = (ok || fail_memory(request->call->error)) &&
	     url_parse(buffer_text(&text), NULL, url, request->call->error);
	buffer_free(&text);
	return ok;
}

bool remote_send(struct remote_request *request)
{
	struct url url = { 0 };
	bool ok = locate(request, &url) && send_to(request, &url);
	const char *location;

	for (int hops = 0; ok && (location = redirect_of(request)); hops++) {
		if (hops == MAX_REDIRECTS)
			ok = fail(request->call->error, ERROR_FAILED, "it redirects more than %d times",
				  MAX_REDIRECTS);
		ok = ok && follow(request, &url, location) && send_to(request, &url);
	}
	url_free(&url);
	return ok || remote_failed(request);
}

static bool lacks_bucket(const struct reply_s3 *body)
{
	return strcmp(body->code, "NoSuchBucket") == 0 || strcmp(body->code, "ContainerNotFound") == 0;
}

bool remote_is_missing(const struct remote_request *request)
{
	struct reply_s3 body;

	if (request->reply.status != 404 && request->reply.status != 410)
		return false;
	reply_s3(request->reply.body.data, request->reply.body.size, &body);
	return !lacks_bucket(&body);
}

static bool is_transient(long status, const char *code)
{
	static const char *const codes[] = { "RequestTimeout",
					     "SlowDown",
					     "InternalError",
					     "OperationAborted",
					     "IncompleteBody",
					     "ServiceUnavailable",
					     "ConditionalRequestConflict" };

	for (size_t i = 0; i < COUNT_OF(codes); i++)
		if (strcmp(code, codes[i]) == 0)
			return true;
	return status == 408 || status == 423 || status == 429 ||
	       (status >= 500 && status != 501 && status != 505 && status != 507);
}

/* Alibaba's OSS says so with a 400. */
static bool is_unimplemented(long status, const char *code)
{
	return status == 501 || strcmp(code, "NotImplemented") == 0;
}

/* "HTTP 403 Forbidden", or with what an S3-like body adds: "HTTP 403 AccessDenied: Request has expired". */
static void describe(const struct remote_request *request, const struct reply_s3 *body, struct error *error)
{
	const struct transport_reply *reply = &request->reply;
	const char *line = reply->headers.count ? strchr(reply->headers.items[0], ' ') : NULL;
	const char *reason = line ? line + strspn(line, " 0123456789") : "";

	/* Servers quote the request, and with it any signature, on later lines or after a question mark. */
	int length = (int)strcspn(body->message, "\r\n?");

	if (length > 0 && body->message[length - 1] == '.')
		length--;
	if (body->code[0])
		reason = body->code;
	error_set(error, ERROR_FAILED, "HTTP %ld%s%.64s%s%.*s%s", reply->status, *reason ? " " : "", reason,
		  length ? ": " : "", length, body->message,
		  request->elsewhere ? ", after a redirect to another host" : "");
}

bool remote_refused(struct remote_request *request)
{
	const struct transport_reply *reply = &request->reply;
	struct remote_store *remote = store_of(request);
	struct call *call = request->call;
	struct buffer text = { 0 };
	struct reply_s3 body;

	reply_s3(reply->body.data, reply->body.size, &body);
	if (is_transient(reply->status, body.code)) {
		int64_t now = reply_date(transport_header(reply, "Date"));

		call->advice = CALL_AGAIN_LATER;
		call->retry_after =
			reply_retry_after(transport_header(reply, "Retry-After"), now ? now : clock_wall());
	}
	if (is_unimplemented(reply->status, body.code) && call->advice == CALL_GIVE_UP &&
	    is_conditional(request)) {
		remote->refuses_conditions = true;
		call->advice = CALL_AGAIN_NOW;
	}

	const char *hint = lacks_bucket(&body)  ? "the bucket must be created first"
			   : request->elsewhere ? NULL
						: remote->dialect->diagnose(request, &body, &text);

	describe(request, &body, call->error);
	if (hint)
		error_set(call->error, ERROR_FAILED, "%s (%s)", call->error->message, hint);
	buffer_free(&text);
	return remote_failed(request);
}

enum store_result remote_put(struct remote_request *request, const struct transport_source *source,
			     bool overwrite)
{
	request->action = "upload";
	request->wire.method = "PUT";
	request->wire.source = source;
	request->purpose = SPAN_DATA;
	request->size = source->size == TRANSPORT_UNSIZED ? 0 : source->size;
	remote_add_condition(request, overwrite);
	if (!remote_send(request))
		return STORE_FAILED;
	if (remote_is_taken(request))
		return STORE_EXISTS;
	if (remote_succeeded(request) && request->reply.sent_all)
		return STORE_OK;
	if (remote_succeeded(request)) {
		error_set(request->call->error, ERROR_FAILED,
			  "the server answered HTTP %ld without reading the archive (a login page?)",
			  request->reply.status);
		remote_failed(request);
	} else {
		remote_refused(request);
	}
	return STORE_FAILED;
}

enum store_result remote_remove(struct call *call)
{
	struct remote_request request = {
		.call = call, .action = "remove", .wire.method = "DELETE", .purpose = SPAN_METADATA
	};
	enum store_result result = STORE_FAILED;

	if (remote_send(&request)) {
		/* After an attempt whose reply was lost, it is gone because of that attempt. */
		if (remote_is_missing(&request))
			result = call->retries > 0 ? STORE_OK : STORE_MISSING;
		else if (remote_succeeded(&request) || remote_refused(&request))
			result = STORE_OK;
	}
	remote_request_free(&request);
	return result;
}
