/* The sources that the platform serves beside the job: a container's agent, and the instance's metadata. */
#include "store/s3/auth/source.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/http/reply.h"
#include "cachepipe/http/url.h"
#include "store/identity/service.h"
#include "store/identity/variables.h"
#include "store/s3/auth/parse.h"

#define ECS_AGENT "169.254.170.2"
#define EKS_AGENT "169.254.170.23"
#define EKS_AGENT_IPV6 "[fd00:ec2::23]"
#define CONTAINER_TIMEOUT (5 * SECOND)

#define INSTANCE_SERVICE "http://169.254.169.254"
#define INSTANCE_SERVICE_IPV6 "http://[fd00:ec2::254]"
#define INSTANCE_ROLES "latest/meta-data/iam/security-credentials/"

/* A service that has taken the connection is there, and a busy one is worth waiting for. */
#define INSTANCE_REPLY_TIMEOUT (5 * SECOND)
#define MOST_ATTEMPTS 1000

bool credentials_agent_check_url(const char *url, struct error *error)
{
	static const char *const agents[] = { ECS_AGENT, EKS_AGENT, EKS_AGENT_IPV6, NULL };
	struct url parts;

	if (!url_parse(url, NULL, &parts, error))
		return fail(error, ERROR_FAILED, "cannot use its URL: %s", error->message);

	bool ok = strcmp(parts.scheme, "https") == 0 || service_is_local(parts.host, agents) ||
		  fail(error, ERROR_FAILED,
		       "plain HTTP may go only to loopback or to the ECS or EKS agent, "
		       "and not to %s (use https)",
		       parts.host);

	url_free(&parts);
	return ok;
}

static bool authorize(const struct credentials_setup *setup, struct strings *headers, struct error *error)
{
	const char *path = credentials_setup_get(setup, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", NULL);
	CLEANUP(buffer_free) struct buffer text = { 0 };
	const char *token = path ? service_read_token(path, &text, error)
				 : credentials_setup_get(setup, "AWS_CONTAINER_AUTHORIZATION_TOKEN", NULL);

	return token ? service_add_token(headers, "Authorization", token, error) : !path;
}

static bool take_credentials(const struct transport_reply *reply, struct credentials *credentials,
			     struct error *error)
{
	if (reply->status != 200)
		return fail(error, ERROR_FAILED, "it answered HTTP %ld", reply->status);
	return credentials_parse_agent(buffer_text(&reply->body), reply->body.size, credentials, error) ||
	       fail(error, error->kind, "cannot use its reply: %s", error->message);
}

enum credentials_result credentials_agent_container(const void *settings, struct credentials *credentials,
						    struct cancel *cancel, struct error *error)
{
	const struct credentials_setup *setup = settings;
	const char *relative = credentials_setup_get(setup, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", NULL);
	const char *full = credentials_setup_get(setup, "AWS_CONTAINER_CREDENTIALS_FULL_URI", NULL);

	if (!relative && !full)
		return credentials_none(error,
					"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI and _FULL_URI are not set");
	if (variables_forbid_metadata())
		return credentials_none(error, "CACHEPIPE_NO_METADATA turns the container's endpoint off");

	char *url = relative ? text_printf("http://" ECS_AGENT "/%s", relative + (*relative == '/'))
			     : text_copy(full);
	struct strings headers = { 0 };
	struct transport_reply reply = { 0 };
	struct transport_request request = {
		.method = "GET",
		.url = url,
		.headers = &headers,
		.cacert = setup->settings.ca_bundle,
		.no_proxy = strncasecmp(url, "https:", strlen("https:")) != 0,
		.timeout = CONTAINER_TIMEOUT,
	};
	bool ok = credentials_agent_check_url(url, error) && authorize(setup, &headers, error) &&
		  service_send(&request, service_retries(setup->config), &reply, cancel, error) &&
		  take_credentials(&reply, credentials, error);

	transport_reply_free(&reply);
	strings_free(&headers);
	free(url);
	return credentials_found_if(ok);
}

/* A conversation with the metadata service. */
struct instance {
	const struct credentials_setup *setup;
	struct cancel *cancel;
	const char *endpoint;
	int64_t connect_timeout, reply_timeout;
	unsigned retries; /* As many as the user asked for. */
	struct strings headers;
	struct transport_reply reply; /* The latest. */
};

static const char *instance_endpoint(const struct credentials_setup *setup)
{
	const char *endpoint = credentials_setup_get(setup, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
						     "ec2_metadata_service_endpoint");
	const char *mode = credentials_setup_get(setup, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
						 "ec2_metadata_service_endpoint_mode");

	if (endpoint)
		return endpoint;
	return mode && strcasecmp(mode, "IPv6") == 0 ? INSTANCE_SERVICE_IPV6 : INSTANCE_SERVICE;
}

static bool read_patience(struct instance *instance, struct error *error)
{
	const char *timeout = credentials_setup_get(instance->setup, "AWS_METADATA_SERVICE_TIMEOUT",
						    "metadata_service_timeout");
	const char *attempts = credentials_setup_get(instance->setup, "AWS_METADATA_SERVICE_NUM_ATTEMPTS",
						     "metadata_service_num_attempts");
	int64_t duration = SERVICE_CONNECT_TIMEOUT;
	uint64_t count = 1;

	if (timeout && (!units_parse_time(timeout, &duration, error) || duration == 0))
		return fail(error, ERROR_FAILED,
			    "AWS_METADATA_SERVICE_TIMEOUT or metadata_service_timeout is '%s', which is not "
			    "a number of seconds above 0",
			    timeout);
	if (attempts && (!reply_number(attempts, &count) || count == 0 || count > MOST_ATTEMPTS))
		return fail(error, ERROR_FAILED,
			    "AWS_METADATA_SERVICE_NUM_ATTEMPTS or metadata_service_num_attempts is '%s', "
			    "which is not a number from 1 to %d",
			    attempts, MOST_ATTEMPTS);
	instance->connect_timeout = duration;
	instance->reply_timeout = timeout ? duration : INSTANCE_REPLY_TIMEOUT;
	instance->retries = (unsigned)count - 1;
	return true;
}

/*
 * `name` may lie in the latest reply. Until the service has answered once it may not be there at all, and
 * silence is worth a retry only if the user says so.
 */
static bool ask(struct instance *instance, const char *method, const char *path, const char *name,
		struct error *error)
{
	const char *endpoint = instance->endpoint;
	bool has_answered = instance->reply.status != 0;
	uint64_t retries =
		most(instance->retries, has_answered ? service_retries(instance->setup->config) : 0);
	AUTO_FREE char *url = text_printf("%s%s%s%s", endpoint,
					  endpoint[strlen(endpoint) - 1] == '/' ? "" : "/", path, name);
	struct transport_request request = {
		.method = method,
		.url = url,
		.headers = &instance->headers,
		.body = strcmp(method, "PUT") == 0 ? "" : NULL,
		.no_proxy = true,
		.connect_timeout = instance->connect_timeout,
		.timeout = instance->reply_timeout,
	};

	transport_reply_free(&instance->reply);
	instance->reply = (struct transport_reply){ 0 };

	return service_send(&request, (unsigned)retries, &instance->reply, instance->cancel, error);
}

static const char *first_line(struct transport_reply *reply)
{
	char *text = reply->body.size ? textfile_trim((char *)reply->body.data) : NULL;

	return text ? strsep(&text, "\r\n") : "";
}

static enum credentials_result open_session(struct instance *instance, struct error *error)
{
	const struct transport_reply *reply = &instance->reply;

	if (!read_patience(instance, error) ||
	    !service_add_token(&instance->headers, "X-aws-ec2-metadata-token-ttl-seconds", "300", error))
		return CREDENTIALS_FAILED;

	bool answered = ask(instance, "PUT", "latest/api/token", "", error);

	if (answered && (reply->status >= 500 || reply->status == 429))
		answered = ask(instance, "PUT", "latest/api/token", "", error);
	if (!answered && (!reply->transient || cancel_raised(instance->cancel)))
		return CREDENTIALS_FAILED;
	if (!answered)
		return credentials_none(error,
					"the instance metadata service did not answer "
					"(%s; AWS_METADATA_SERVICE_TIMEOUT waits longer, "
					"and a container on EC2 needs a hop limit of 2)",
					error->message);

	/* Other clouds have a service of their own at this address. */
	if (reply->status != 200)
		return credentials_none(error, "the instance metadata service answered HTTP %ld",
					reply->status);
	strings_free(&instance->headers);
	return credentials_found_if(service_add_token(&instance->headers, "X-aws-ec2-metadata-token",
						      first_line(&instance->reply), error));
}

static enum credentials_result ask_for_role(struct instance *instance, struct credentials *credentials,
					    struct error *error)
{
	struct transport_reply *reply = &instance->reply;

	if (!ask(instance, "GET", INSTANCE_ROLES, "", error))
		return CREDENTIALS_FAILED;

	const char *role = first_line(reply);

	if (reply->status == 404 || (reply->status == 200 && !*role))
		return credentials_none(error, "the instance metadata service knows of no role");
	if (reply->status == 200 && !ask(instance, "GET", INSTANCE_ROLES, role, error))
		return CREDENTIALS_FAILED;
	return credentials_found_if(take_credentials(reply, credentials, error));
}

enum credentials_result credentials_agent_instance(const void *settings, struct credentials *credentials,
						   struct cancel *cancel, struct error *error)
{
	const struct credentials_setup *setup = settings;

	if (credentials_setup_is_true(setup, "AWS_EC2_METADATA_DISABLED", NULL))
		return credentials_none(error,
					"AWS_EC2_METADATA_DISABLED turns the instance metadata service off");
	if (variables_forbid_metadata())
		return credentials_none(error,
					"CACHEPIPE_NO_METADATA turns the instance metadata service off");

	struct instance instance = { .setup = setup, .cancel = cancel, .endpoint = instance_endpoint(setup) };
	enum credentials_result result = open_session(&instance, error);

	if (result == CREDENTIALS_FOUND)
		result = ask_for_role(&instance, credentials, error);
	transport_reply_free(&instance.reply);
	strings_free(&instance.headers);
	return result;
}
