/* Sending a request, and following its redirects. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "store/remote/remote.h"

#define MAX_REDIRECTS 8

/* A body that is worth a round trip to be spared. */
#define LARGE_BODY MIB

/*
 * A server that has been sent a part, or has a whole object to put in place, may be silent for so many stall
 * timeouts.
 */
#define PART_PATIENCE 4
#define OBJECT_PATIENCE 10

/* And for a second more for so much of the object, which it may copy or scan. */
#define DIGESTED_IN_A_SECOND (8 * MIB)

void remote_add_header(struct remote_request *request, const char *name, const char *value)
{
	if (value)
		strings_addf(&request->headers, "%s: %s", name, value);
}

void remote_add_query(struct remote_request *request, const char *name, const char *value)
{
	if (value)
		url_append_field(&request->query, name, value);
}

void remote_add_condition(struct remote_request *request, bool overwrite)
{
	const struct remote_store *remote = remote_of(request->call);

	request->create_only = !overwrite && remote->dialect->create_only && !remote->refuses_create_only;
	if (request->create_only)
		strings_add(&request->headers, remote->dialect->create_only);
}

enum store_result remote_finish(struct remote_request *request, enum store_result result)
{
	transport_reply_free(&request->reply);
	strings_free(&request->headers);
	buffer_free(&request->query);
	return result;
}

/* A miss, a taken key and a redirect are answers, and no errors. */
static bool is_expected(const struct remote_request *request)
{
	enum remote_meaning meaning = request->verdict.meaning;
	long status = request->reply.status;

	return status < 400 || status == 416 || meaning == REMOTE_MISSING || meaning == REMOTE_TAKEN ||
	       (request->probing && meaning != REMOTE_PASSING);
}

static void report_reply(const struct remote_request *request, struct span *span, bool answered)
{
	const struct transport_reply *reply = &request->reply;
	char status[32] = "ok";

	span->bytes = request->wire.source ? reply->sent : remote_succeeded(request) ? reply->received : 0;

	/* What was asked for is known only now if it ran to the end of the object, or past it. */
	if (answered && is_expected(request))
		span->size = span->bytes;
	else
		snprintf(status, sizeof(status), "HTTP %ld", reply->status);
	monitor_finish(span, answered ? status : request->call->error->message);
}

static bool is_trusted(const struct remote_request *request)
{
	return !request->elsewhere && !request->anonymous;
}

static bool exchange(struct remote_request *request, const char *url, const struct strings *headers)
{
	struct call *call = request->call;
	struct remote_store *remote = remote_of(call);
	struct backend *backend = &remote->backend;
	struct transport_request wire = request->wire;
	struct span span;

	wire.url = url;
	wire.headers = headers;
	wire.cacert = remote->cacert;
	if (is_trusted(request)) {
		wire.netrc = remote->login && !*remote->login;
		wire.cert = backend->config.cert;
		wire.cert_key = backend->config.cert_key;
	}

	/* A server may refuse chunks; and one that hung up on the last body may have tried to say why. */
	wire.expect = wire.source && (wire.source->size == TRANSPORT_UNSIZED ||
				      (call->retry.repeats > 0 && wire.source->size > LARGE_BODY));

	transport_reply_free(&request->reply);
	request->verdict = (struct remote_verdict){ .meaning = REMOTE_SUCCESS };
	call_start_request(call, &span, wire.method, request->purpose, request->offset, request->size);

	bool answered = retry_send(&call->retry, &backend->policy, backend->transport, &wire, &request->reply,
				   call->cancel, call->error);

	if (answered && !remote_succeeded(request))
		remote_interpret(request);
	report_reply(request, &span, answered);
	return answered;
}

static bool send_to(struct remote_request *request, const struct url *url)
{
	const struct remote_store *remote = remote_of(request->call);
	const char *login = !*url->login && is_trusted(request) && remote->login ? remote->login : url->login;
	AUTO_FREE char *text = text_printf("%s://%s%s%s%s%s", url->scheme, login, url->host, url->path,
					   url->query ? "?" : "", url->query ? url->query : "");
	CLEANUP(strings_free) struct strings headers = { 0 };

	strings_add_all(&headers, &request->headers);
	if (is_trusted(request)) {
		strings_add_all(&headers, &remote->user_headers);
		if (remote->dialect->authorize && !remote->dialect->authorize(request, text, &headers))
			return false;
	}
	return exchange(request, text, &headers);
}

/* Where the reply redirects to, or NULL. A write that is sent to "see other" has met a login page. */
static const char *redirect_of(const struct remote_request *request)
{
	long status = request->reply.status;
	bool reads = strcmp(request->wire.method, "GET") == 0 || strcmp(request->wire.method, "HEAD") == 0;
	bool keeps_method = status == 301 || status == 307 || status == 308;

	if (request->verdict.meaning == REMOTE_SUCCESS &&
	    (keeps_method || (reads && (status == 302 || status == 303))))
		return transport_header(&request->reply, "Location");
	return NULL;
}

/* Replaces `url` with where it redirects. Once off the origin, a request never gets its secrets back. */
static bool follow(struct remote_request *request, struct url *url, const char *location)
{
	struct error *error = request->call->error;
	AUTO_FREE char *base = text_printf("%s://%s%s", url->scheme, url->host, url->path);
	struct url next;
	bool ok = url_parse(location, base, &next, error);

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
	const char *name = request->name ? request->name : request->call->operation->name;
	CLEANUP(buffer_free) struct buffer text = { 0 };

	if (request->url)
		buffer_printf(&text, "%s", request->url);
	else
		remote_of(request->call)->dialect->locate(request, name, &text);
	if (request->query.size > 0)
		buffer_printf(&text, "%c%s", strchr(buffer_text(&text), '?') ? '&' : '?',
			      buffer_text(&request->query));
	return url_parse(buffer_text(&text), NULL, url, request->call->error);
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
		else
			ok = follow(request, &url, location) && send_to(request, &url);
	}
	url_free(&url);
	if (!ok)
		remote_failed(request);
	return ok;
}

enum store_result remote_demand(struct remote_request *request)
{
	if (!remote_send(request))
		return STORE_FAILED;
	return remote_succeeded(request) ? STORE_OK : remote_refused(request);
}

enum store_result remote_perform(struct remote_request *request)
{
	if (!remote_send(request))
		return STORE_FAILED;
	if (request->verdict.meaning == REMOTE_MISSING)
		return STORE_MISSING;
	if (request->verdict.meaning == REMOTE_TAKEN)
		return STORE_EXISTS;
	return remote_succeeded(request) ? STORE_OK : remote_refused(request);
}

static int64_t stall_timeouts(const struct remote_request *request, int64_t count)
{
	int64_t timeout = request->call->operation->backend->config.stall_timeout;

	return timeout < INT64_MAX / 2 / count ? timeout * count : INT64_MAX / 2;
}

int64_t remote_digest_timeout(const struct remote_request *request, uint64_t size)
{
	uint64_t seconds = size == TRANSPORT_UNSIZED ? 0 : size / DIGESTED_IN_A_SECOND;

	return stall_timeouts(request, OBJECT_PATIENCE) + (int64_t)seconds * SECOND;
}

void remote_set_body(struct remote_request *request, const struct transport_source *source)
{
	request->action = "upload";
	request->wire.method = "PUT";
	request->wire.source = source;
	request->wire.digest_timeout = stall_timeouts(request, PART_PATIENCE);
	request->purpose = SPAN_DATA;
	request->size = source->size == TRANSPORT_UNSIZED ? 0 : source->size;
}

enum store_result remote_put(struct remote_request *request, const struct transport_source *source,
			     bool overwrite)
{
	remote_set_body(request, source);
	request->wire.digest_timeout = remote_digest_timeout(request, source->size);
	remote_add_condition(request, overwrite);
	if (!remote_send(request))
		return STORE_FAILED;
	if (request->verdict.meaning == REMOTE_TAKEN)
		return STORE_EXISTS;
	if (!remote_succeeded(request))
		return remote_refused(request);
	if (request->reply.sent_all)
		return STORE_OK;
	error_set(request->call->error, ERROR_FAILED,
		  "the server answered HTTP %ld without reading the archive (a login page?)",
		  request->reply.status);
	return remote_failed(request);
}

enum store_result remote_remove(struct call *call, const struct store_version *only)
{
	struct remote_store *remote = remote_of(call);
	struct remote_request request = {
		.call = call, .action = "remove", .wire.method = "DELETE", .purpose = SPAN_METADATA
	};
	bool conditional = only && only->tag[0] == '"' && !remote->refuses_if_match;

	if (conditional)
		remote_add_header(&request, "If-Match", only->tag);

	enum store_result result = remote_perform(&request);

	/* The next attempt looks again, which tells a new version from a server that always says so. */
	if (conditional && (request.reply.status == 412 || request.verdict.meaning == REMOTE_UNIMPLEMENTED)) {
		remote->refuses_if_match = call->retry.corrections > 0;
		call->retry.advice = RETRY_NOW;
	}
	return remote_finish(&request, result);
}
