#include "store/azure/identity.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "store/identity/oauth.h"

#define RESOURCE "https://storage.azure.com/"
#define AUTHORITY "login.microsoftonline.com"
#define INSTANCE_SERVICE "http://169.254.169.254"

/* A tenant is a UUID or a domain. */
#define TENANT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-."

/* Completes a request that holds the client's proof, which came from `variable`, and sends it. */
static bool sign_in(struct oauth_request *request, const char *variable, struct credentials *credentials,
		    struct error *error)
{
	const char *authority = oauth_variable(request->setup, "AZURE_AUTHORITY_HOST");
	const char *tenant = oauth_variable(request->setup, "AZURE_TENANT_ID");
	const char *client = oauth_variable(request->setup, "AZURE_CLIENT_ID");

	if (!tenant || !client)
		return fail(error, ERROR_FAILED, "%s is set, but %s is not", variable,
			    tenant ? "AZURE_CLIENT_ID" : "AZURE_TENANT_ID");
	if (tenant[strspn(tenant, TENANT_CHARACTERS)] != '\0')
		return fail(error, ERROR_FAILED,
			    "AZURE_TENANT_ID may have only letters, digits, '-' and '.'");

	AUTO_FREE char *path = text_printf("%s/oauth2/v2.0/token", tenant);
	AUTO_FREE char *url = service_url("https", authority ? authority : AUTHORITY, path);

	request->url = url;
	oauth_add_field(request, "grant_type", "client_credentials");
	oauth_add_field(request, "client_id", client);
	oauth_add_field(request, "scope", RESOURCE ".default");
	return oauth_send(request, error) && oauth_take_token(request, credentials, error);
}

static enum credentials_result from_client_secret(const void *setup, struct credentials *credentials,
						  struct cancel *cancel, struct error *error)
{
	const char *secret = oauth_variable(setup, "AZURE_CLIENT_SECRET");
	struct oauth_request request = { .setup = setup, .cancel = cancel, .secrets = { secret } };

	/* The driver has looked for the first three. */
	if (!secret)
		return credentials_none(error,
					"none of AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_KEY, "
					"AZURE_STORAGE_SAS_TOKEN and AZURE_CLIENT_SECRET has a secret");
	oauth_add_field(&request, "client_secret", secret);

	bool ok = sign_in(&request, "AZURE_CLIENT_SECRET", credentials, error);

	oauth_request_free(&request);
	return credentials_found_if(ok);
}

static enum credentials_result from_workload(const void *setup, struct credentials *credentials,
					     struct cancel *cancel, struct error *error)
{
	const char *path = oauth_variable(setup, "AZURE_FEDERATED_TOKEN_FILE");
	struct buffer text = { 0 };

	if (!path)
		return credentials_none(error, "AZURE_FEDERATED_TOKEN_FILE is not set");

	const char *assertion = service_read_token(path, &text, error);
	struct oauth_request request = { .setup = setup, .cancel = cancel, .secrets = { assertion } };

	oauth_add_field(&request, "client_assertion_type",
			"urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
	oauth_add_field(&request, "client_assertion", assertion);

	bool ok = assertion && sign_in(&request, "AZURE_FEDERATED_TOKEN_FILE", credentials, error);

	oauth_request_free(&request);
	buffer_free(&text);
	return credentials_found_if(ok);
}

/* App Service and Container Apps name an endpoint of their own. Elsewhere the instance's service is asked. */
static enum credentials_result from_machine(const void *setup, struct credentials *credentials,
					    struct cancel *cancel, struct error *error)
{
	const char *endpoint = oauth_variable(setup, "IDENTITY_ENDPOINT");
	const char *proof = endpoint ? oauth_variable(setup, "IDENTITY_HEADER") : NULL;
	const char *host = oauth_variable(setup, "AZURE_POD_IDENTITY_AUTHORITY_HOST");
	AUTO_FREE char *url =
		proof ? text_copy(endpoint)
		      : service_url("http", host ? host : INSTANCE_SERVICE, "metadata/identity/oauth2/token");
	struct oauth_request request = { .setup = setup, .cancel = cancel, .url = url, .secrets = { proof } };

	oauth_add_field(&request, "api-version", proof ? "2019-08-01" : "2018-02-01");
	oauth_add_field(&request, "resource", RESOURCE);
	oauth_add_field(&request, "client_id", oauth_variable(setup, "AZURE_CLIENT_ID"));
	oauth_add_header(&request, proof ? "X-IDENTITY-HEADER" : "Metadata", proof ? proof : "true");

	enum credentials_result result = oauth_ask_metadata(&request, "the managed identity service", error);

	if (result == CREDENTIALS_FOUND)
		result = credentials_found_if(oauth_take_token(&request, credentials, error));
	oauth_request_free(&request);
	return result;
}

struct credentials_chain *azure_identity_open(const struct store_config *config)
{
	static const char *const prefixes[] = { "AZURE_", "IDENTITY_", NULL };
	static const struct credentials_source sources[] = {
		{ .name = "AZURE_CLIENT_SECRET", .fetch = from_client_secret },
		{ .name = "AZURE_FEDERATED_TOKEN_FILE", .fetch = from_workload },
		{ .name = "the managed identity service", .fetch = from_machine },
	};
	static const struct credentials_provider provider = { "Azure", sources, COUNT_OF(sources),
							      oauth_free_setup };

	return oauth_open(&provider, prefixes, config);
}
