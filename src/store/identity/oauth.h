/* Asking OAuth 2.0 services, and the metadata services that answer like them, for bearer tokens. */
#pragma once

#include "store/identity/chain.h"
#include "store/identity/service.h"

/* The settings that such a chain's sources are given. */
struct oauth_setup {
	const struct store_config *config;
	struct strings variables;
};

/* A chain whose sources see the variables that start with one of `prefixes`, which end in NULL. */
struct credentials_chain *oauth_open(const struct credentials_provider *provider, const char *const *prefixes,
				     const struct store_config *config);

/* For such a provider's `free_settings`. */
void oauth_free_setup(void *settings);

/* NULL if it is unset or empty. */
const char *oauth_variable(const struct oauth_setup *setup, const char *name);

/* One request. The caller fills in the first group, and frees it in any case. */
struct oauth_request {
	const struct oauth_setup *setup;
	struct cancel *cancel;
	const char *url;
	struct strings headers;
	struct buffer fields;   /* A form that is posted, or the query for a metadata service. */
	const char *json;       /* Posted in place of a form. With neither, the request is a GET. */
	const char *secrets[2]; /* A reply that repeats one of these is not quoted. */

	struct transport_reply reply;
};

/* Both do nothing if `value` is NULL. */
void oauth_add_field(struct oauth_request *request, const char *name, const char *value);
void oauth_add_header(struct oauth_request *request, const char *name, const char *value);

void oauth_request_free(struct oauth_request *request);

/* True if the reply is 200. The URL must be of HTTPS, or of this machine. */
bool oauth_send(struct oauth_request *request, struct error *error);

/*
 * The same for the platform's own service, which is asked in plain HTTP and past any proxy. CREDENTIALS_NONE
 * if it is turned off, is not there or knows no identity, which the error then says of `name`.
 */
enum credentials_result oauth_ask_metadata(struct oauth_request *request, const char *name,
					   struct error *error);

/* Takes the token and its expiry from the reply. */
bool oauth_take_token(const struct oauth_request *request, struct credentials *credentials,
		      struct error *error);
