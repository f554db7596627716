/*
 * A credentials file holds a proof of identity, which a token service trades for a bearer token. A service
 * account proves itself by an *assertion*, a JSON Web Token that it signs. An external account presents a
 * *subject token*, which is what another provider, such as a CI system, says of the job. A user presents a
 * refresh token.
 */
#include "store/gcs/identity.h"

#include <jansson.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/home.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/text/textfile.h"
#include "store/identity/oauth.h"
#include "store/identity/service.h"

struct gcs_grant {
	const struct oauth_setup *setup;
	struct cancel *cancel;
};

/* In seconds. Google allows an hour, and refuses a token from the future, as a fast clock would make it. */
#define LIFE 3600
#define BACKDATING 30

/* A key of 16,384 bits makes signatures of this size. */
#define LARGEST_SIGNATURE 2048

/* Appends one of the token's three parts, in base64 for URLs and without padding. */
static void add_part(struct buffer *token, const void *data, size_t size)
{
	AUTO_FREE char *text = memory_new(size / 3 * 4 + 5, 1);

	EVP_EncodeBlock((uint8_t *)text, data, (int)size);
	for (char *at = text; (at = strpbrk(at, "+/"));)
		*at = *at == '+' ? '-' : '_';
	buffer_printf(token, "%s%.*s", token->size ? "." : "", (int)strcspn(text, "="), text);
}

/* Takes `object` over. */
static void add_json(struct buffer *token, json_t *object)
{
	AUTO_FREE char *text = service_dump_json(object);

	add_part(token, text, strlen(text));
}

static EVP_PKEY *read_key(const char *pem, struct error *error)
{
	char no_password[] = ""; /* Without a password, OpenSSL would ask the terminal for one. */
	BIO *input = BIO_new_mem_buf(pem, -1);
	EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_password) : NULL;

	BIO_free(input);
	if (key && EVP_PKEY_is_a(key, "RSA"))
		return key;
	EVP_PKEY_free(key);
	ERR_clear_error();
	error_set(error, ERROR_FAILED, "its private_key is not an RSA key in PEM%s",
		  strchr(pem, '\n') ? "" : ": the line breaks are lost, or escaped twice");
	return NULL;
}

static bool add_signature(struct buffer *token, EVP_PKEY *key, struct error *error)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t signature[LARGEST_SIGNATURE];
	size_t size = sizeof(signature);
	bool is_signed = context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
			 EVP_DigestSign(context, signature, &size, token->data, token->size) == 1;

	EVP_MD_CTX_free(context);
	if (!is_signed)
		return fail(error, ERROR_FAILED, "cannot sign with its private_key");
	add_part(token, signature, size);
	return true;
}

static json_t *make_header(const json_t *account)
{
	return json_pack("{s:s, s:s, s:s*}", "alg", "RS256", "typ", "JWT", "kid",
			 service_json_text(account, "private_key_id"));
}

static json_t *make_claims(const json_t *account, const char *audience, const char *scope)
{
	json_int_t issued = clock_wall() / SECOND - BACKDATING;

	return json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss", service_json_text(account, "client_email"),
			 "aud", audience, "scope", scope, "iat", issued, "exp", issued + LIFE);
}

/*
 * Writes an assertion to `token`, which starts empty. `account` is a key file that has client_email and
 * private_key.
 */
static bool gcs_sign_assertion(const json_t *account, const char *audience, const char *scope,
			       struct buffer *token, struct error *error)
{
	add_json(token, make_header(account));
	add_json(token, make_claims(account, audience, scope));

	EVP_PKEY *key = read_key(service_json_text(account, "private_key"), error);
	bool ok = key && add_signature(token, key, error);

	EVP_PKEY_free(key);
	return ok;
}

/* `text` is the token itself, or JSON with the token in a member that the source's format names. */
static bool take_token(const json_t *source, const char *text, struct buffer *token, struct error *error)
{
	const json_t *format = json_object_get(source, "format");
	const char *type = service_json_text(format, "type");
	const char *name = service_json_text(format, "subject_token_field_name");

	if (!type || strcmp(type, "json") != 0) {
		buffer_printf(token, "%s", text);
		return true;
	}
	if (!name)
		return fail(error, ERROR_FAILED, "its format has no \"subject_token_field_name\"");

	json_t *root = service_load_json(text, strlen(text), error);
	const char *value = service_json_text(root, name);
	bool ok = value && *value;

	if (ok)
		buffer_printf(token, "%s", value);
	else
		error_set(error, ERROR_FAILED, "what it gives is not JSON with \"%s\"", name);
	json_decref(root);
	return ok;
}

static bool read_subject(const json_t *source, const char *path, struct buffer *token, struct error *error)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };
	const char *text = service_read_token(path, &content, error);

	return text && take_token(source, text, token, error);
}

/* A machine in another cloud names that cloud's metadata service here, with the header that this demands. */
static bool send_request(struct oauth_request *request, json_t *headers, struct error *error)
{
	bool is_metadata = service_is_metadata_url(request->url);
	const char *name;
	json_t *value;

	json_object_foreach(headers, name, value)
	{
		const char *text = json_string_value(value);

		oauth_add_header(request, name, text);
		is_metadata |= strncasecmp(name, "Metadata", strlen("Metadata")) == 0;
		if (text && strcasecmp(name, "Authorization") == 0)
			request->secrets[0] = strchr(text, ' ') ? strchr(text, ' ') + 1 : text;
	}
	if (is_metadata)
		return oauth_ask_metadata(request, "the metadata service", error) == CREDENTIALS_FOUND;
	return oauth_send(request, error);
}

static bool ask_for_subject(const struct gcs_grant *grant, json_t *source, const char *url,
			    struct buffer *token, struct error *error)
{
	struct oauth_request request = { .setup = grant->setup, .cancel = grant->cancel, .url = url };
	const struct buffer *body = &request.reply.body;
	bool ok = send_request(&request, json_object_get(source, "headers"), error);

	if (ok && body->size == 0)
		ok = fail(error, ERROR_FAILED, "its reply is empty");
	ok = ok && take_token(source, textfile_trim((char *)body->data), token, error);
	oauth_request_free(&request);
	return ok;
}

/*
 * Writes the subject token to `token`, which starts empty. `source` is an external account's
 * credential_source, or NULL.
 */
static bool gcs_fetch_subject(const struct gcs_grant *grant, json_t *source, struct buffer *token,
			      struct error *error)
{
	const char *path = service_json_text(source, "file"), *url = service_json_text(source, "url");

	/* The source for an AWS machine has a URL too, which gives keys to sign with. */
	if (json_object_get(source, "environment_id") || !(path || url))
		return fail(error, ERROR_FAILED,
			    "only a file or a URL is supported, not AWS or an executable "
			    "(put a token in CLOUDSDK_AUTH_ACCESS_TOKEN)");
	return path ? read_subject(source, path, token, error)
		    : ask_for_subject(grant, source, url, token, error);
}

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
	CLEANUP(buffer_free) struct buffer proof = { 0 };
	bool ok = kind && kind->fill(&request, file, scope, &proof, error) && oauth_send(&request, error) &&
		  oauth_take_token(&request, credentials, error);

	oauth_request_free(&request);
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

/* `file` is the JSON of a service account, an external account, a user, or one that impersonates another. */
static bool gcs_redeem(const struct gcs_grant *grant, const json_t *file, struct credentials *credentials,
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

#define FILE_VARIABLE "GOOGLE_APPLICATION_CREDENTIALS"
#define TOKEN_VARIABLE "CLOUDSDK_AUTH_ACCESS_TOKEN"
#define GCLOUD_FILE "application_default_credentials.json"

/* The address of metadata.google.internal, since looking that name up can be slow elsewhere. */
#define METADATA_HOST "169.254.169.254"
#define METADATA_PATH "computeMetadata/v1/instance/service-accounts/default/token"

static enum credentials_result from_token(const void *setup, struct credentials *credentials,
					  struct cancel *cancel, struct error *error)
{
	const char *token = oauth_variable(setup, TOKEN_VARIABLE);

	(void)cancel;
	if (!token)
		return credentials_none(error, TOKEN_VARIABLE " is not set");
	return credentials_found_if(credentials_set_part(&credentials->session_token, token, "token", error));
}

/* `name` is what messages call the text. */
static bool redeem_text(const struct gcs_grant *grant, const char *name, const char *text, size_t size,
			struct credentials *credentials, struct error *error)
{
	json_t *root = service_load_json(text, size, error);
	bool ok = root && gcs_redeem(grant, root, credentials, error);

	json_decref(root);
	return ok || fail(error, error->kind, "%s: %s", name, error->message);
}

static bool redeem_file(const struct gcs_grant *grant, const char *path, struct credentials *credentials,
			struct error *error)
{
	struct buffer text = { 0 };
	bool ok = service_read_file(path, "file", &text, error) &&
		  redeem_text(grant, path, buffer_text(&text), text.size, credentials, error);

	if (text.data)
		explicit_bzero(text.data, text.size);
	buffer_free(&text);
	return ok;
}

/* A CI system's secret is often the content of the file, rather than its path. */
static enum credentials_result from_named_file(const void *setup, struct credentials *credentials,
					       struct cancel *cancel, struct error *error)
{
	const struct gcs_grant grant = { setup, cancel };
	const char *value = oauth_variable(setup, FILE_VARIABLE);

	if (!value)
		return credentials_none(error, FILE_VARIABLE " is not set");
	if (*value == '{')
		return credentials_found_if(
			redeem_text(&grant, "its value", value, strlen(value), credentials, error));

	char *path = home_expand(value, error);
	bool ok = path && redeem_file(&grant, path, credentials, error);

	free(path);
	return credentials_found_if(ok);
}

static enum credentials_result from_gcloud(const void *setup, struct credentials *credentials,
					   struct cancel *cancel, struct error *error)
{
	const struct gcs_grant grant = { setup, cancel };
	const char *directory = oauth_variable(setup, "CLOUDSDK_CONFIG");
	const char *base = directory ? directory : home_directory();

	if (!base)
		return credentials_none(error, "neither CLOUDSDK_CONFIG nor HOME is set");

	AUTO_FREE char *path = text_printf("%s%s/" GCLOUD_FILE, base, directory ? "" : "/.config/gcloud");

	if (access(path, F_OK) != 0)
		return credentials_none(error, "there is no %s", path);
	return credentials_found_if(redeem_file(&grant, path, credentials, error));
}

static enum credentials_result from_machine(const void *setup, struct credentials *credentials,
					    struct cancel *cancel, struct error *error)
{
	const char *host = oauth_variable(setup, "GCE_METADATA_HOST");
	AUTO_FREE char *url = service_url("http", host ? host : METADATA_HOST, METADATA_PATH);
	struct oauth_request request = { .setup = setup, .cancel = cancel, .url = url };

	oauth_add_header(&request, "Metadata-Flavor", "Google");

	enum credentials_result result = oauth_ask_metadata(&request, "the metadata server", error);

	if (result == CREDENTIALS_FOUND)
		result = credentials_found_if(oauth_take_token(&request, credentials, error));
	oauth_request_free(&request);
	return result;
}

struct credentials_chain *gcs_identity_open(const struct store_config *config)
{
	static const char *const prefixes[] = { "GOOGLE_", "CLOUDSDK_", "GCE_", "STORAGE_EMULATOR_", NULL };
	static const struct credentials_source sources[] = {
		{ .name = TOKEN_VARIABLE, .fetch = from_token, .fixed = true },
		{ .name = FILE_VARIABLE, .fetch = from_named_file },
		{ .name = "gcloud's login", .fetch = from_gcloud },
		{ .name = "the metadata server", .fetch = from_machine },
	};
	static const struct credentials_provider provider = { "Google", sources, COUNT_OF(sources),
							      oauth_free_setup };

	return oauth_open(&provider, prefixes, config);
}
