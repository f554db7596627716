/* The places that AWS credentials come from. */
#pragma once

#include <stdbool.h>

#include "store/s3/auth/setup.h"

/* The settings of each are a `struct credentials_setup`. */
credentials_fetch credentials_local_environment;
credentials_fetch credentials_local_profile;
credentials_fetch credentials_sts_web_identity;
credentials_fetch credentials_agent_container;
credentials_fetch credentials_agent_instance;

struct credentials_role {
	const char *arn;
	const char *session_name; /* These three may be NULL. */
	const char *external_id;
	const char *duration; /* In seconds. */

	/* One of these proves the right to the role. */
	const char *token_file;
	const struct credentials *caller;
};

/* Gets the credentials of a role from STS. */
bool credentials_sts_assume(const struct credentials_setup *setup, const struct credentials_role *role,
			    struct credentials *credentials, struct cancel *cancel, struct error *error);

/* Runs a credential_process, for at most a minute. It gets no input, and shares our standard error. */
bool credentials_process_run(const char *command, struct credentials *credentials, struct cancel *cancel,
			     struct error *error);

/* Refuses a URL that would carry a container's token in the clear to anything but its own agent. */
bool credentials_agent_check_url(const char *url, struct error *error);
