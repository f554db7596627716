#include "store/identity/oauth.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "cachepipe/http/reply.h"
#include "store/identity/variables.h"

#define TIMEOUT (30 * SECOND)

/* A metadata service that has taken the connection may have to ask for the token itself. */
#define METADATA_TIMEOUT (15 * SECOND)
#define METADATA_PAUSE (200 * MILLISECOND)

/* In seconds. Later times would not fit in nanoseconds. */
#define LATEST_TIME (UINT64_C(1) << 32)

void oauth_free_setup(void *settings)
{
	struct oauth_setup *setup = settings;

	strings_free(&setup->variables);
	free(setup);
}

struct credentials_chain *oauth_open(const struct credentials_provider *provider, const char *const *prefixes,
				     const struct store_config *config)
{
	struct oauth_setup *setup = memory_new(1, sizeof(*setup));

	setup->config = config;
	for (; *prefixes; prefixes++)
		variables_copy(&setup->variables, *prefixes);
	return credentials_chain_open(provider, setup);
}

const char *oauth_variable(const struct oauth_setup *setup, const char *name)
{
	return variables_get(&setup->variables, name);
}

void oauth_add_field(struct oauth_request *request, const char *name, const char *value)
{
	if (value)
		url_append_field(&request->fields, name, value);
}

void oauth_add_header(struct oauth_request *request, const char *name, const char *value)
{
	if (value)
		strings_addf(&request->headers, "%s: %s", name, value);
}

void oauth_request_free(struct oauth_request *request)
{
	transport_reply_free(&request->reply);
	strings_free(&request->headers);
	buffer_free(&request->fields);
}

static bool can_be_sent(const struct oauth_request *request, struct error *error)
{
	for (size_t i = 0; i < request->headers.count; i++)
		if (strpbrk(request->headers.items[i], "\r\n"))
			return fail(error, ERROR_FAILED, "a header for it has a line break in it");
	return true;
}

static bool is_quotable(const struct oauth_request *request, const char *text)
{
	for (size_t i = 0; text && i < COUNT_OF(request->secrets); i++)
		if (service_echoes(text, request->secrets[i]))
			return false;
	return text != NULL;
}

/* OAuth has "error" and "error_description". Google's other services have an object under the first name. */
static bool fail_as_refused(const struct oauth_request *request, const char *who, struct error *error)
{
	const struct transport_reply *reply = &request->reply;
	json_t *root = service_load_json(buffer_text(&reply->body), reply->body.size, error);
	const json_t *details = json_object_get(root, "error");
	bool is_nested = json_is_object(details);
	const char *code = is_nested ? service_json_text(details, "status") : json_string_value(details);
	const char *words = is_nested ? service_json_text(details, "message")
				      : service_json_text(root, "error_description");

	error_set(error, ERROR_FAILED, "%s answered HTTP %ld", who, reply->status);
	if (is_quotable(request, code))
		error_set(error, ERROR_FAILED, "%s %.64s", error->message, code);
	if (is_quotable(request, words))
		error_set(error, ERROR_FAILED, "%s: %.*s", error->message,
			  (int)least(strcspn(words, "\r\n"), 400), words);
	json_decref(root);
	return false;
}

static bool exchange(struct oauth_request *request, const struct url *url, struct error *error)
{
	const struct store_config *config = request->setup->config;
	const char *body = request->fields.size ? buffer_text(&request->fields) : request->json;
	struct transport_request wire = {
		.method = body ? "POST" : "GET",
		.url = request->url,
		.headers = &request->headers,
		.body = body,
		.cacert = config->cacert,
		.no_proxy = strcmp(url->scheme, "https") != 0,
		.timeout = TIMEOUT,
		.stall_timeout = config->stall_timeout,
	};

	if (body)
		oauth_add_header(request, "Content-Type",
				 request->json ? "application/json" : "application/x-www-form-urlencoded");
	if (!can_be_sent(request, error))
		return false;
	if (!service_send(&wire, service_retries(config), &request->reply, request->cancel, error))
		return fail(error, error->kind, "%s did not answer: %s", url->host, error->message);
	return request->reply.status == 200 || fail_as_refused(request, url->host, error);
}

bool oauth_send(struct oauth_request *request, struct error *error)
{
	struct url url;

	if (!url_parse(request->url, NULL, &url, error))
		return fail(error, ERROR_FAILED, "cannot use the URL of the token service: %s",
			    error->message);

	bool ok = service_check_private(&url, error) && exchange(request, &url, error);

	url_free(&url);
	return ok;
}

/* Azure's metadata service answers 404 and 410 while it is being updated. */
static bool is_busy(long status)
{
	return status == 404 || status == 410 || status == 429 || status >= 500;
}

/* Until the service has answered once it may not be there at all, so silence is not worth a retry. */
static bool poll_metadata(struct oauth_request *request, const char *url, struct error *error)
{
	struct transport_request wire = { .method = "GET",
					  .url = url,
					  .headers = &request->headers,
					  .cacert = request->setup->config->cacert,
					  .no_proxy = true,
					  .connect_timeout = SERVICE_CONNECT_TIMEOUT,
					  .timeout = METADATA_TIMEOUT };
	bool answered = transport_send(NULL, &wire, &request->reply, request->cancel, error);
	unsigned retries = answered ? service_retries(request->setup->config) : 0;

	for (unsigned i = 0; i < retries && (!answered || is_busy(request->reply.status)); i++) {
		if (!cancel_sleep(request->cancel, METADATA_PAUSE << i))
			return cancel_check(request->cancel, error);
		transport_reply_free(&request->reply);
		request->reply = (struct transport_reply){ 0 };
		answered = transport_send(NULL, &wire, &request->reply, request->cancel, error);
	}
	return answered;
}

enum credentials_result oauth_ask_metadata(struct oauth_request *request, const char *name,
					   struct error *error)
{
	if (variables_forbid_metadata())
		return credentials_none(error, "CACHEPIPE_NO_METADATA turns %s off", name);

	AUTO_FREE char *url = text_printf("%s%s%s", request->url, request->fields.size ? "?" : "",
					  buffer_text(&request->fields));
	bool answered = can_be_sent(request, error) && poll_metadata(request, url, error);
	long status = request->reply.status;

	if (!answered && request->reply.transient)
		return credentials_none(error, "%s did not answer (%s)", name, error->message);
	if (!answered || status == 200)
		return credentials_found_if(answered);
	fail_as_refused(request, name, error);

	/* A machine without an identity gets a refusal, and so does one in another cloud. */
	return is_busy(status) && status != 404 ? CREDENTIALS_FAILED : CREDENTIALS_NONE;
}

/* In nanoseconds, or 0. Azure writes its numbers as strings. */
static int64_t seconds_in(const json_t *root, const char *name)
{
	const json_t *value = json_object_get(root, name);
	uint64_t seconds = 0;

	if (json_is_integer(value))
		seconds = (uint64_t)json_integer_value(value);
	else if (!json_is_string(value) || !reply_number(json_string_value(value), &seconds))
		return 0;
	return seconds < LATEST_TIME ? (int64_t)seconds * SECOND : 0;
}

/*
 * A reply may give both an end and a life. The earlier counts, since a service that keeps tokens may count
 * the life from when it was issued.
 */
static int64_t expiry_in(const json_t *root)
{
	const char *date = service_json_text(root, "expireTime");
	int64_t end = date ? service_parse_time(date) : seconds_in(root, "expires_on");
	int64_t life = seconds_in(root, "expires_in");
	int64_t end_of_life = life ? clock_wall() + life : 0;

	return end && (!end_of_life || end < end_of_life) ? end : end_of_life;
}

bool oauth_take_token(const struct oauth_request *request, struct credentials *credentials,
		      struct error *error)
{
	const struct buffer *body = &request->reply.body;
	json_t *root = service_load_json(buffer_text(body), body->size, error);
	const char *name = json_object_get(root, "accessToken") ? "accessToken" : "access_token";
	bool ok = root && credentials_set_part(&credentials->session_token, service_json_text(root, name),
					       name, error);

	credentials->expires = expiry_in(root);
	json_decref(root);
	return ok || fail(error, ERROR_FAILED, "cannot use the token service's reply: %s", error->message);
}
