#include "store/gcs/identity.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/memory.h"
#include "store/gcs/grant.h"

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
