#include "store/gha/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "store/azure/blocks.h"
#include "store/identity/service.h"
#include "store/identity/variables.h"

#define WHO_GETS_THEM                                                                                        \
	"GitHub's runner sets it for actions and not for 'run' steps: use cachepipe's action, or see "       \
	"cachepipe-stores(7)"

/* So many of the token's first characters in a message show that it is being quoted. */
#define TELLING_START 12

static bool authorize(struct remote_request *request, const char *url, struct strings *headers)
{
	const char *token = gha_service_of(request->call)->token;

	(void)url;
	if (token)
		strings_addf(headers, "Authorization: Bearer %s", token);
	return true;
}

static const char *text_in(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static json_t *parse_reply(const struct remote_request *request)
{
	return json_loads(buffer_text(&request->reply.body), 0, NULL);
}

/* Copies the service's own words, up to where they quote the token. */
static void quote(struct remote_request *request, const json_t *answer)
{
	const char *token = gha_service_of(request->call)->token;
	const char *words = text_in(answer, text_in(answer, "msg") ? "msg" : "message");
	struct remote_verdict *verdict = &request->verdict;

	if (!words)
		return;

	const char *leak = token ? memmem(words, strlen(words), token, strnlen(token, TELLING_START)) : NULL;

	snprintf(verdict->message, sizeof(verdict->message), "%.*s",
		 (int)(leak ? (size_t)(leak - words) : strlen(words)), words);
}

static void interpret(struct remote_request *request)
{
	if (request->anonymous) {
		azure_interpret(request);
		return;
	}

	json_t *answer = parse_reply(request);
	const char *code = text_in(answer, "code");

	if (request->create_only && request->reply.status == 409)
		request->verdict.meaning = REMOTE_TAKEN;
	if (code)
		snprintf(request->verdict.code, sizeof(request->verdict.code), "%s", code);
	quote(request, answer);
	json_decref(answer);
}

static const char *diagnose(struct remote_request *request, struct buffer *text)
{
	(void)text;
	if (request->anonymous)
		return request->reply.status == 403 ? "the URL that the cache service signed may have expired"
						    : NULL;
	if (request->reply.status == 401)
		return "ACTIONS_RUNTIME_TOKEN is good only for the job that it was made for";
	if (request->reply.status == 429)
		return "all the jobs of a repository share the cache service's rate limit";
	return NULL;
}

/* Every request names its URL. */
static const struct remote_dialect dialect = {
	.authorize = authorize, .interpret = interpret, .diagnose = diagnose, .lacks_suffix_ranges = true
};

static const char *variable(const struct gha_service *service, const char *name)
{
	return variables_get(&service->variables, name);
}

static bool is_within(const char *host, size_t length, const char *domain)
{
	return length > strlen(domain) &&
	       strncasecmp(host + length - strlen(domain), domain, strlen(domain)) == 0;
}

/* An Enterprise Server has only version 1, whatever its runners are told. */
static bool is_enterprise_server(const struct gha_service *service)
{
	const char *url = variable(service, "GITHUB_SERVER_URL");
	const char *slashes = url ? strstr(url, "//") : NULL;

	if (!slashes)
		return false;

	size_t length = strlen("//") + strcspn(slashes + strlen("//"), ":/");
	bool is_github =
		length == strlen("//github.com") && strncasecmp(slashes, "//github.com", length) == 0;

	return !is_github && !is_within(slashes, length, ".ghe.com") &&
	       !is_within(slashes, length, ".localhost");
}

static bool has_version_2(const struct gha_service *service)
{
	if (variable(service, "ACTIONS_RESULTS_URL") && !variable(service, "ACTIONS_CACHE_URL"))
		return true;
	return variable(service, "ACTIONS_CACHE_SERVICE_V2") && !is_enterprise_server(service);
}

static bool fail_without(const struct gha_service *service, const char *name, struct error *error)
{
	return fail(error, ERROR_USAGE, "%s needs %s (" WHO_GETS_THEM ")", service->remote.backend.name,
		    name);
}

static bool read_url(struct gha_service *service, struct error *error)
{
	bool is_version_2 = service->protocol == &gha_version_2;
	const char *name = is_version_2 ? "ACTIONS_RESULTS_URL" : "ACTIONS_CACHE_URL";
	struct url url;

	if (!variable(service, name))
		return fail_without(service, name, error);
	if (!url_parse(variable(service, name), NULL, &url, error))
		return fail(error, error->kind, "cannot use %s: %s", name, error->message);
	url_trim_slashes(url.path, 0);
	service->url = text_printf("%s://%s%s", url.scheme, url.host, is_version_2 ? "" : url.path);
	url_free(&url);
	return true;
}

static bool read_token(struct gha_service *service, struct error *error)
{
	service->token = variable(service, "ACTIONS_RUNTIME_TOKEN");
	if (!service->token)
		return service->protocol == &gha_version_1 ||
		       fail_without(service, "ACTIONS_RUNTIME_TOKEN", error);
	return !strpbrk(service->token, "\r\n") ||
	       fail(error, ERROR_USAGE, "ACTIONS_RUNTIME_TOKEN has a line break in it");
}

/* A workflow can take either right away from a job. A mode that is not known here leaves both. */
static void read_mode(struct gha_service *service)
{
	const char *mode = variable(service, "ACTIONS_CACHE_MODE");

	if (!mode)
		mode = "write";
	service->may_read = strcasecmp(mode, "none") != 0 && strcasecmp(mode, "write-only") != 0;
	if (strcasecmp(mode, "none") == 0 || strcasecmp(mode, "read") == 0)
		service->remote.backend.features |= STORE_READ_ONLY;
}

bool gha_service_open(struct gha_service *service, struct error *error)
{
	variables_copy(&service->variables, "ACTIONS_");
	variables_copy(&service->variables, "GITHUB_SERVER_URL");
	service->protocol = has_version_2(service) ? &gha_version_2 : &gha_version_1;
	read_mode(service);
	if (!read_url(service, error) || !read_token(service, error))
		return false;
	return remote_open(&service->remote, &dialect, service->remote.backend.config.cacert, error);
}

void gha_service_close(struct gha_service *service)
{
	remote_close(&service->remote);
	strings_free(&service->variables);
	free(service->url);
}

/* A 404 is never a miss here, but a wrong URL or a lost reservation. */
static enum store_result send_to(struct gha_request *request, const char *path)
{
	struct remote_request *remote = &request->remote;
	char *url = text_printf("%s/%s", gha_service_of(remote->call)->url, path);

	remote->url = url;
	remote->purpose = SPAN_METADATA;

	bool answered = remote_send(remote);

	remote->url = NULL;
	free(url);
	if (!answered)
		return STORE_FAILED;
	if (!remote_succeeded(remote))
		return remote_refused(remote);
	request->answer = parse_reply(remote);
	return STORE_OK;
}

enum store_result gha_post(struct gha_request *request, const char *path, json_t *body)
{
	struct remote_request *remote = &request->remote;
	char *text = service_dump_json(body);

	remote->wire.method = "POST";
	remote->wire.body = text;
	remote_add_header(remote, "Content-Type", "application/json");

	enum store_result result = send_to(request, path);

	remote->wire.body = NULL;
	free(text);
	return remote->verdict.meaning == REMOTE_TAKEN ? STORE_EXISTS : result;
}

enum store_result gha_get(struct gha_request *request, const char *path)
{
	request->remote.wire.method = "GET";

	enum store_result result = send_to(request, path);

	return result == STORE_OK && request->remote.reply.status == 204 ? STORE_MISSING : result;
}

enum store_result gha_declined(struct gha_request *request)
{
	struct remote_request *remote = &request->remote;
	const char *reason = remote->verdict.message;

	quote(remote, request->answer);
	error_set(remote->call->error, ERROR_FAILED, "the cache service declined%s%.*s", *reason ? ": " : "",
		  (int)strcspn(reason, "\r\n?"), reason);
	return remote_failed(remote);
}

enum store_result gha_malformed(struct gha_request *request)
{
	error_set(request->remote.call->error, ERROR_FAILED, "the reply is not the cache service's JSON");
	return remote_failed(&request->remote);
}

enum store_result gha_take_entry(struct gha_request *request, const char *name, const char *url,
				 struct gha_entry *entry)
{
	if (!name || !url || strlen(name) > GHA_NAME_LIMIT)
		return gha_malformed(request);
	snprintf(entry->name.text, sizeof(entry->name.text), "%s", name);
	entry->url = text_copy(url);
	return STORE_OK;
}

enum store_result gha_finish(struct gha_request *request, enum store_result result)
{
	json_decref(request->answer);
	return remote_finish(&request->remote, result);
}
