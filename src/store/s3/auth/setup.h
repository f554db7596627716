/* What the environment and the AWS files say: read once, then shared by the sources of credentials. */
#pragma once

#include <stdbool.h>

#include "store/s3/auth/credentials.h"
#include "store/s3/auth/profile.h"

struct credentials_setup {
	const struct store_config *config;
	struct strings variables;   /* "AWS_NAME=value", trimmed. */
	char *paths[PROFILE_FILES]; /* NULL without a home directory. */
	struct profile profile;
	bool profile_was_named;
	struct credentials_settings settings;
};

/* Free it after a failure too. */
bool credentials_setup_load(struct credentials_setup *setup, const struct store_config *config,
			    struct error *error);
void credentials_setup_free(struct credentials_setup *setup);

/*
 * Reads the profile `name` afresh into `profile`, which the caller frees. A file that is missing, or closed
 * to this user, is passed over; `looked`, unless NULL, gets each one's path and what was wrong with it.
 */
bool credentials_setup_read_profile(const struct credentials_setup *setup, const char *name,
				    struct profile *profile, struct buffer *looked, struct error *error);

/* An AWS_* variable, else a setting of the profile, else NULL. Either name may be NULL. */
const char *credentials_setup_get(const struct credentials_setup *setup, const char *variable,
				  const char *setting);
bool credentials_setup_is_true(const struct credentials_setup *setup, const char *variable,
			       const char *setting);

/* Which of a service's own hosts the user wants. */
struct endpoint_variant credentials_setup_variant(const struct credentials_setup *setup);

/* A service's endpoint, given the variable and the setting that are its own; or NULL. */
const char *credentials_setup_endpoint(const struct credentials_setup *setup, const char *variable,
				       const char *setting);
