/*
 * Roles, which STS grants for a web identity (the OIDC token of a CI job or a pod) or to other credentials.
 */
#include "store/s3/auth/source.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/http/url.h"
#include "store/identity/service.h"
#include "store/s3/auth/parse.h"
#include "store/s3/sigv4.h"

#define TIMEOUT (30 * SECOND)

struct assumption {
	const struct credentials_setup *setup;
	const struct credentials_role *role;
	const char *token; /* The web identity, or NULL. */
	struct buffer url;
	struct buffer form;
	struct strings headers;
};

static void locate(struct assumption *assumption)
{
	const struct credentials_setup *setup = assumption->setup;
	const char *endpoint = credentials_setup_endpoint(setup, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url");
	struct buffer *url = &assumption->url;

	buffer_printf(url, "%s", endpoint ? endpoint : "https://");
	if (endpoint)
		return;
	endpoint_append_sts(url, setup->settings.region, credentials_setup_variant(setup));
	buffer_printf(url, "/");
}

static void fill_form(struct assumption *assumption)
{
	const struct credentials_role *role = assumption->role;
	const char *fields[][2] = {
		{ "Action", assumption->token ? "AssumeRoleWithWebIdentity" : "AssumeRole" },
		{ "Version", "2011-06-15" },
		{ "RoleArn", role->arn },
		{ "RoleSessionName", role->session_name ? role->session_name : "cachepipe" },
		{ "DurationSeconds", role->duration },
		{ "ExternalId", assumption->token ? NULL : role->external_id },
		{ "WebIdentityToken", assumption->token },
	};

	for (size_t i = 0; i < COUNT_OF(fields); i++)
		if (fields[i][1])
			url_append_field(&assumption->form, fields[i][0], fields[i][1]);
	strings_add(&assumption->headers, "Content-Type: application/x-www-form-urlencoded");
}

static bool sign(struct assumption *assumption, struct error *error)
{
	uint8_t digest[DIGEST_SIZE];
	char hex[2 * DIGEST_SIZE + 1];
	struct sigv4_request request = {
		.service = "sts",
		.method = "POST",
		.url = buffer_text(&assumption->url),
		.region = endpoint_sts_region(assumption->setup->settings.region),
		.payload_hash = hex,
		.time = clock_wall(),
	};

	if (!digest_of(assumption->form.data, assumption->form.size, digest, error))
		return false;
	digest_hex(digest, sizeof(digest), hex);
	return sigv4_sign(&request, assumption->role->caller, &assumption->headers, error);
}

static bool take_reply(const struct assumption *assumption, const struct transport_reply *reply,
		       struct credentials *credentials, struct error *error)
{
	if (credentials_parse_sts(buffer_text(&reply->body), reply->body.size, credentials, error))
		return true;

	const struct credentials *caller = assumption->role->caller;
	char *reason = strstr(error->message, " (");

	if (reason && service_echoes(reason, caller ? caller->session_token : assumption->token))
		*reason = '\0';
	return fail(error, ERROR_FAILED, "it answered HTTP %ld: %s", reply->status, error->message);
}

static bool ask(struct assumption *assumption, struct credentials *credentials, struct cancel *cancel,
		struct error *error)
{
	const struct credentials_setup *setup = assumption->setup;

	fill_form(assumption);
	if (assumption->role->caller && !sign(assumption, error))
		return false;

	struct transport_reply reply = { 0 };
	struct transport_request request = {
		.method = "POST",
		.url = buffer_text(&assumption->url),
		.headers = &assumption->headers,
		.body = buffer_text(&assumption->form),
		.cacert = setup->settings.ca_bundle,
		.timeout = TIMEOUT,
		.stall_timeout = setup->config->stall_timeout,
	};
	bool ok = service_send(&request, service_retries(setup->config), &reply, cancel, error) &&
		  take_reply(assumption, &reply, credentials, error);

	transport_reply_free(&reply);
	return ok;
}

bool credentials_sts_assume(const struct credentials_setup *setup, const struct credentials_role *role,
			    struct credentials *credentials, struct cancel *cancel, struct error *error)
{
	struct assumption assumption = { .setup = setup, .role = role };
	struct buffer token_text = { 0 };
	struct url parts = { 0 };
	bool ok = true;

	locate(&assumption);
	if (role->token_file) {
		assumption.token = service_read_token(role->token_file, &token_text, error);
		ok = assumption.token != NULL;
	}
	if (ok && !url_parse(buffer_text(&assumption.url), NULL, &parts, error))
		ok = fail(error, ERROR_FAILED, "cannot use the endpoint of STS: %s", error->message);
	if (ok && !ask(&assumption, credentials, cancel, error))
		ok = fail(error, error->kind, "STS at %s did not grant %s: %s", parts.host, role->arn,
			  error->message);
	url_free(&parts);
	buffer_free(&token_text);
	strings_free(&assumption.headers);
	buffer_free(&assumption.form);
	buffer_free(&assumption.url);
	return ok;
}

enum credentials_result credentials_sts_web_identity(const void *settings, struct credentials *credentials,
						     struct cancel *cancel, struct error *error)
{
	const struct credentials_setup *setup = settings;
	struct credentials_role role = {
		.arn = credentials_setup_get(setup, "AWS_ROLE_ARN", "role_arn"),
		.session_name = credentials_setup_get(setup, "AWS_ROLE_SESSION_NAME", "role_session_name"),
		.token_file = credentials_setup_get(setup, "AWS_WEB_IDENTITY_TOKEN_FILE", NULL),
	};

	if (!role.token_file)
		return credentials_none(error, "AWS_WEB_IDENTITY_TOKEN_FILE is not set");
	if (!role.arn)
		return credentials_failed(error,
					  "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not");
	return credentials_found_if(credentials_sts_assume(setup, &role, credentials, cancel, error));
}
