/* From a reply to what it means, and from a refusal to a message and advice. */
#include <string.h>

#include "cachepipe/base/text/units.h"
#include "cachepipe/http/xml.h"
#include "store/remote/remote.h"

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
		kind == ERROR_CHANGED || kind == ERROR_REUPLOAD || kind == ERROR_DENIED;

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
