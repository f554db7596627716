#include "store/gcs/grant.h"

#include <stdlib.h>
#include <string.h>

#include "store/gcs/assertion.h"
#include "store/gcs/subject.h"

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define EXCHANGE_URL "https://sts.googleapis.com/v1/token"
#define STORAGE_SCOPE "https://www.googleapis.com/auth/devstorage.read_write"

/* What a token needs in order to get another account's. */
#define PLATFORM_SCOPE "https://www.googleapis.com/auth/cloud-platform"

/* Fills in `request` for the file's own identity. Its secrets lie in `file`, or in `proof`. */
typedef bool request_filler(struct oauth_request *request, const json_t *file, const char *scope,
			    struct buffer *proof, struct error *error);

static const char *text_or(const json_t *file, const char *name, const char *otherwise)
{
	const char *text = service_json_text(file, name);

	return text && *text ? text : otherwise;
}

static bool fill_for_service_account(struct oauth_request *request, const json_t *file, const char *scope,
				     struct buffer *proof, struct error *error)
{
	request->url = text_or(file, "token_uri", TOKEN_URL);
	if (!gcs_sign_assertion(file, request->url, scope, proof, error))
		return false;
	request->secrets[0] = buffer_text(proof);
	oauth_add_field(request, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
	oauth_add_field(request, "assertion", buffer_text(proof));
	return true;
}

/* The scopes were settled when the user signed in. */
static bool fill_for_user(struct oauth_request *request, const json_t *file, const char *scope,
			  struct buffer *proof, struct error *error)
{
	(void)scope;
	(void)proof;
	request->url = text_or(file, "token_uri", TOKEN_URL);
	request->secrets[0] = service_json_text(file, "refresh_token");
	request->secrets[1] = service_json_text(file, "client_secret");
	oauth_add_field(request, "grant_type", "refresh_token");
	oauth_add_field(request, "client_id", service_json_text(file, "client_id"));
	oauth_add_field(request, "client_secret", request->secrets[1]);
	oauth_add_field(request, "refresh_token", request->secrets[0]);
	(void)error;
	return true;
}

static bool fill_for_external_account(struct oauth_request *request, const json_t *file, const char *scope,
				      struct buffer *proof, struct error *error)
{
	const struct gcs_grant grant = { request->setup, request->cancel };

	if (!gcs_fetch_subject(&grant, json_object_get(file, "credential_source"), proof, error))
		return fail(error, error->kind, "cannot use its credential_source: %s", error->message);
	request->url = text_or(file, "token_url", EXCHANGE_URL);
	request->secrets[0] = buffer_text(proof);
	oauth_add_field(request, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
	oauth_add_field(request, "audience", service_json_text(file, "audience"));
	oauth_add_field(request, "scope", scope);
	oauth_add_field(request, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
	oauth_add_field(request, "subject_token_type", service_json_text(file, "subject_token_type"));
	oauth_add_field(request, "subject_token", buffer_text(proof));
	return true;
}

static const struct kind {
	const char *type;
	const char *members[4]; /* The strings that it must have. Ends in NULL. */
	request_filler *fill;
} kinds[] = {
	{ "service_account", { "client_email", "private_key" }, fill_for_service_account },
	{ "authorized_user", { "client_id", "client_secret", "refresh_token" }, fill_for_user },
	{ "external_account", { "audience", "subject_token_type" }, fill_for_external_account },
};

static bool has_members(const json_t *file, const char *const *names, struct error *error)
{
	for (; *names; names++)
		if (!text_or(file, *names, NULL))
			return fail(error, ERROR_FAILED, "it has no \"%s\"", *names);
	return true;
}

static const struct kind *find_kind(const json_t *file, struct error *error)
{
	const char *type = service_json_text(file, "type");

	for (const struct kind *kind = kinds; type && kind < kinds + COUNT_OF(kinds); kind++)
		if (strcmp(type, kind->type) == 0)
			return has_members(file, kind->members, error) ? kind : NULL;
	if (type)
		error_set(error, ERROR_FAILED,
			  "its type, %.40s, is not supported (put a token in CLOUDSDK_AUTH_ACCESS_TOKEN)",
			  type);
	else
		error_set(error, ERROR_FAILED, "it has no \"type\", such as service_account");
	return NULL;
}

static bool sign_in(const struct gcs_grant *grant, const json_t *file, const char *scope,
		    struct credentials *credentials, struct error *error)
{
	const struct kind *kind = find_kind(file, error);
	struct oauth_request request = { .setup = grant->setup, .cancel = grant->cancel };
	struct buffer proof = { 0 };
	bool ok = kind && kind->fill(&request, file, scope, &proof, error) && oauth_send(&request, error) &&
		  oauth_take_token(&request, credentials, error);

	oauth_request_free(&request);
	buffer_free(&proof);
	return ok;
}

/* Returns a new string. Any delegates are the accounts between the caller and the one that it acts as. */
static char *describe_wanted_token(const json_t *file)
{
	return service_dump_json(json_pack("{s:[s], s:s, s:O*}", "scope", STORAGE_SCOPE, "lifetime", "3600s",
					   "delegates", json_object_get(file, "delegates")));
}

static bool impersonate(const struct gcs_grant *grant, const json_t *file, const char *url, const char *token,
			struct credentials *credentials, struct error *error)
{
	char *body = describe_wanted_token(file);
	struct oauth_request request = {
		.setup = grant->setup, .cancel = grant->cancel, .url = url, .json = body, .secrets = { token }
	};

	strings_addf(&request.headers, "Authorization: Bearer %s", token);

	bool ok = oauth_send(&request, error) && oauth_take_token(&request, credentials, error);

	oauth_request_free(&request);
	free(body);
	return ok || fail(error, error->kind, "cannot act as the service account: %s", error->message);
}

bool gcs_redeem(const struct gcs_grant *grant, const json_t *file, struct credentials *credentials,
		struct error *error)
{
	const char *url = text_or(file, "service_account_impersonation_url", NULL);
	const json_t *source = json_object_get(file, "source_credentials");
	struct credentials caller = { 0 };

	if (!url)
		return sign_in(grant, file, STORAGE_SCOPE, credentials, error);

	bool ok = sign_in(grant, source ? source : file, PLATFORM_SCOPE, &caller, error) &&
		  impersonate(grant, file, url, caller.session_token, credentials, error);

	credentials_free(&caller);
	return ok;
}
