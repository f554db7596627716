#include "store/remote/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/http/xml.h"

/* What the user sets for any remote store: certificates and headers. */

static bool check_readable(const char *what, const char *path, struct error *error)
{
	if (!path || access(path, R_OK) == 0)
		return true;
	error_set_errno(error, "cannot read the %s %s", what, path);
	error->kind = ERROR_USAGE;
	return false;
}

static bool check_certificates(const struct store_config *config, const char *cacert, struct error *error)
{
	if (config->cert_key && !config->cert)
		return fail(error, ERROR_USAGE, "--cert-key needs --cert");
	return check_readable("CA file", cacert, error) &&
	       check_readable("client certificate", config->cert, error) &&
	       check_readable("client certificate's key", config->cert_key, error);
}

/* A pasted secret often ends in a newline; one inside would start another header. */
bool remote_add_user_header(struct remote_store *remote, const char *name, const char *scheme,
			    const char *value, struct error *error)
{
	static const char blank[] = " \t\r\n";
	int name_length = (int)strcspn(name, ":");

	value += strspn(value, blank);

	size_t length = strlen(value);

	while (length > 0 && strchr(blank, value[length - 1]))
		length--;
	if (strcspn(value, "\r\n") < length)
		return fail(error, ERROR_USAGE, "the header %.*s has a line break in its value", name_length,
			    name);
	strings_addf(&remote->user_headers, "%.*s: %s%.*s", name_length, name, scheme, (int)length, value);
	return true;
}

static bool have_one_name(const char *header, const char *other)
{
	return strncasecmp(header, other, strcspn(other, ":") + 1) == 0;
}

bool remote_has_user_header(const struct remote_store *remote, const char *header)
{
	for (size_t i = 0; i < remote->user_headers.count; i++)
		if (have_one_name(remote->user_headers.items[i], header))
			return true;
	return false;
}

/* Authorization cannot be meant for a store that signs its own requests, and so goes where a token would. */
static bool is_meant_for(const struct remote_store *remote, const char *header)
{
	if (have_one_name(header, "Authorization:"))
		return remote->dialect->takes_authorization;
	return !remote->backend.is_stranger;
}

static bool take_headers(struct remote_store *remote, struct error *error)
{
	const struct strings *headers = &remote->backend.config.headers;

	for (size_t i = 0; i < headers->count; i++) {
		const char *header = headers->items[i];
		size_t length = strcspn(header, ": \t\r\n");

		if (length == 0 || header[length] != ':')
			return fail(error, ERROR_USAGE, "a header must be written as 'Name: value'");
		if (is_meant_for(remote, header) &&
		    !remote_add_user_header(remote, header, "", header + length + 1, error))
			return false;
	}
	return true;
}

bool remote_open(struct remote_store *remote, const struct remote_dialect *dialect, const char *cacert,
		 struct error *error)
{
	remote->dialect = dialect;
	remote->cacert = cacert;
	if (!check_certificates(&remote->backend.config, cacert, error) || !take_headers(remote, error))
		return false;
	remote->backend.transport = transport_open();
	return true;
}

void remote_close(struct remote_store *remote)
{
	strings_free(&remote->user_headers);
}

/* Sending a request, and following its redirects. */

#define MAX_REDIRECTS 8

/* A body that is worth a round trip to be spared. */
#define LARGE_BODY MIB

/*
 * A server that has been sent a part, or has a whole object to put in place, may be silent for so many stall
 * timeouts.
 */
#define PART_PATIENCE 4
#define OBJECT_PATIENCE 10

/* The server gets a second more for each such part of the object, which it may copy or scan. */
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

/* From a reply to what it means, and from a refusal to a message and advice. */

static enum remote_meaning usual_meaning(const struct remote_request *request)
{
	long status = request->reply.status;

	/* Some servers answer a write as they would a read, with 304. */
	if (request->create_only && (status == 412 || status == 304))
		return REMOTE_TAKEN;
	if (status == 404 || status == 410)
		return REMOTE_MISSING;
	if (status == 501)
		return REMOTE_UNIMPLEMENTED;
	if (request->call->retry.advice != RETRY_NEVER)
		return REMOTE_PASSING;
	return status / 100 == 3 ? REMOTE_SUCCESS : REMOTE_REFUSED;
}

void remote_interpret(struct remote_request *request)
{
	const struct remote_dialect *dialect = remote_of(request->call)->dialect;
	const struct buffer *body = &request->reply.body;
	struct remote_verdict *verdict = &request->verdict;
	const struct xml_field fields[] = { XML_FIELD("Code", verdict->code),
					    XML_FIELD("Message", verdict->message) };

	*verdict = (struct remote_verdict){ .meaning = usual_meaning(request) };
	xml_read_fields(body->data, body->size, fields, COUNT_OF(fields));
	if (dialect->interpret)
		dialect->interpret(request);
}

enum store_result remote_failed(struct remote_request *request)
{
	struct call *call = request->call;
	enum error_kind kind = call->error->kind;
	bool tells_caller_what_to_do =
		kind == ERROR_REPLACED || kind == ERROR_REUPLOAD || kind == ERROR_DENIED;

	if (cancel_check(call->cancel, call->error))
		error_set(call->error, tells_caller_what_to_do ? kind : ERROR_FAILED, "cannot %s %s: %s",
			  request->action, call->operation->source, call->error->message);
	return STORE_FAILED;
}

enum store_result remote_failed_for_now(struct remote_request *request, const char *cause)
{
	request->call->retry.advice = RETRY_LATER;
	error_set(request->call->error, ERROR_FAILED, "%s", cause);
	return remote_failed(request);
}

/* "HTTP 403 Forbidden", or with what the body adds: "HTTP 403 AccessDenied: Request has expired". */
static void describe(const struct remote_request *request, struct error *error)
{
	const struct transport_reply *reply = &request->reply;
	const struct remote_verdict *verdict = &request->verdict;
	const char *line = reply->headers.count ? strchr(reply->headers.items[0], ' ') : NULL;
	const char *reason = line ? line + strspn(line, " 0123456789") : "";

	/* Servers quote the request, and with it any signature, on later lines or after a question mark. */
	int length = (int)strcspn(verdict->message, "\r\n?");

	if (length > 0 && verdict->message[length - 1] == '.')
		length--;
	if (verdict->code[0])
		reason = verdict->code;
	error_set(error, ERROR_FAILED, "HTTP %ld%s%.64s%s%.*s%s", reply->status, *reason ? " " : "", reason,
		  length ? ": " : "", length, verdict->message,
		  request->elsewhere ? ", after a redirect to another host" : "");
}

static void add_size_sent(const struct remote_request *request, struct error *error)
{
	uint64_t size = request->wire.source->size;

	if (size == TRANSPORT_UNSIZED)
		error_set(error, error->kind, "%s, after %s had been sent", error->message,
			  units_size(request->reply.sent).text);
	else
		error_set(error, error->kind, "%s, for a request of %s", error->message,
			  units_size(size).text);
}

/* nginx finishes the handshake without one, and then refuses the request. */
static bool wants_certificate(const struct remote_request *request)
{
	return request->reply.status == 400 &&
	       strcasestr(buffer_text(&request->reply.body), "SSL certificate");
}

enum store_result remote_refused(struct remote_request *request)
{
	struct call *call = request->call;
	struct remote_store *remote = remote_of(call);
	const struct remote_verdict *verdict = &request->verdict;
	struct buffer text = { 0 };
	const char *hint = verdict->hint;

	if (verdict->meaning != REMOTE_PASSING)
		call->retry.advice = RETRY_NEVER;
	else if (call->retry.advice == RETRY_NEVER)
		call->retry.advice = RETRY_LATER;
	if (verdict->meaning == REMOTE_UNIMPLEMENTED && request->create_only) {
		remote->refuses_create_only = true;
		call->retry.advice = RETRY_NOW;
	}
	if (wants_certificate(request))
		hint = "the server wants a client certificate that it trusts: see --cert";
	if (!hint && !request->elsewhere)
		hint = remote->dialect->diagnose(request, &text);
	describe(request, call->error);
	if (request->reply.status == 403 && call->retry.advice == RETRY_NEVER)
		call->error->kind = ERROR_DENIED;
	if (request->reply.status == 413 && request->wire.source)
		add_size_sent(request, call->error);
	if (hint)
		error_set(call->error, call->error->kind, "%s (%s)", call->error->message, hint);
	buffer_free(&text);
	return remote_failed(request);
}
