/* Web identity: the OIDC token of a CI job or a Kubernetes pod, traded at STS. The request is not signed. */
#include "store/s3/auth/source.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/http/url.h"
#include "store/s3/auth/parse.h"

#define TIMEOUT (30 * SECOND)

/* So much of a token in a server's message is taken for an echo of it. */
#define ECHO_LENGTH 12

static char *sts_url(const struct credentials_setup *setup)
{
	const char *endpoint = credentials_setup_endpoint(setup, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url");
	const char *region = setup->settings.region;

	if (endpoint)
		return strdup(endpoint);

	/* A region such as "auto" names no host; nor may a region steer the token elsewhere. */
	if (!region || !strchr(region, '-') ||
	    region[strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-")])
		return strdup("https://sts.amazonaws.com/");
	return text_printf("https://sts.%s.amazonaws.com%s/", region,
			   text_starts_with(region, "cn-") ? ".cn" : "");
}

static bool add_field(struct buffer *form, const char *name, const char *value)
{
	return buffer_printf(form, "&%s=", name) && url_append_value(form, value);
}

static bool make_form(struct buffer *form, const struct credentials_role *role, const char *token)
{
	return buffer_printf(form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15") &&
	       add_field(form, "RoleArn", role->arn) &&
	       add_field(form, "RoleSessionName", role->session_name ? role->session_name : "cachepipe") &&
	       add_field(form, "WebIdentityToken", token);
}

static bool take_reply(const struct transport_reply *reply, const char *token,
		       struct credentials *credentials, struct error *error)
{
	if (credentials_parse_sts(buffer_text(&reply->body), reply->body.size, credentials, error))
		return true;

	char *message = strstr(error->message, " (");

	if (message && memmem(message, strlen(message), token, strnlen(token, ECHO_LENGTH)))
		*message = '\0';
	return fail(error, ERROR_FAILED, "it answered HTTP %ld: %s", reply->status, error->message);
}

static bool trade(const struct credentials_setup *setup, const char *url, const struct credentials_role *role,
		  const char *token, struct credentials *credentials, struct cancel *cancel,
		  struct error *error)
{
	struct strings headers = { 0 };
	struct buffer form = { 0 };
	struct transport_reply reply = { 0 };
	bool ok = (make_form(&form, role, token) &&
		   strings_add(&headers, "Content-Type: application/x-www-form-urlencoded")) ||
		  fail_memory(error);
	struct transport_request request = {
		.method = "POST",
		.url = url,
		.headers = &headers,
		.body = buffer_text(&form),
		.cacert = setup->settings.ca_bundle,
		.timeout = TIMEOUT,
		.stall_timeout = setup->config->stall_timeout,
	};

	ok = ok && credentials_remote_send(setup, &request, &reply, cancel, error) &&
	     take_reply(&reply, token, credentials, error);
	transport_reply_free(&reply);
	buffer_free(&form);
	strings_free(&headers);
	return ok;
}

bool credentials_sts_assume(const struct credentials_setup *setup, const struct credentials_role *role,
			    struct credentials *credentials, struct cancel *cancel, struct error *error)
{
	struct buffer text = { 0 };
	struct url parts = { 0 };
	char *url = sts_url(setup);
	const char *token = credentials_remote_token(role->token_file, &text, error);
	bool ok = token && (url || fail_memory(error));

	if (ok && !url_parse(url, NULL, &parts, error))
		ok = fail(error, ERROR_FAILED, "cannot use the endpoint of STS: %s", error->message);
	if (ok && !trade(setup, url, role, token, credentials, cancel, error))
		ok = fail(error, error->kind, "STS at %s did not grant %s: %s", parts.host, role->arn,
			  error->message);
	url_free(&parts);
	free(url);
	buffer_free(&text);
	return ok;
}

enum credentials_result credentials_sts_web_identity(const struct credentials_setup *setup,
						     struct credentials *credentials, struct cancel *cancel,
						     struct error *error)
{
	struct credentials_role role = {
		.arn = credentials_setup_get(setup, "AWS_ROLE_ARN", "role_arn"),
		.session_name = credentials_setup_get(setup, "AWS_ROLE_SESSION_NAME", "role_session_name"),
		.token_file = credentials_setup_get(setup, "AWS_WEB_IDENTITY_TOKEN_FILE", NULL),
	};

	if (!role.token_file)
		return credentials_none(error, "AWS_WEB_IDENTITY_TOKEN_FILE is not set");
	if (!role.arn)
		return credentials_found_if(fail(
			error, ERROR_FAILED, "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not"));
	return credentials_found_if(credentials_sts_assume(setup, &role, credentials, cancel, error));
}
