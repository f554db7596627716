/* The places that credentials come from. */
#pragma once

#include <stdbool.h>

#include "cachepipe/http/transport.h"
#include "store/s3/auth/setup.h"

/*
 * Fills in `credentials`, which start zeroed and are the caller's to free in any case. With CREDENTIALS_NONE
 * the message of `error` is a phrase that says where the source looked, and with CREDENTIALS_FAILED the
 * cause.
 */
typedef enum credentials_result credentials_source(const struct credentials_setup *setup,
						   struct credentials *credentials, struct cancel *cancel,
						   struct error *error);

credentials_source credentials_local_environment;
credentials_source credentials_local_profile;
credentials_source credentials_sts_web_identity;
credentials_source credentials_agent_container;
credentials_source credentials_agent_instance;

/* How a source returns. */
#define credentials_none(error, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), CREDENTIALS_NONE)

static inline enum credentials_result credentials_found_if(bool ok)
{
	return ok ? CREDENTIALS_FOUND : CREDENTIALS_FAILED;
}

struct credentials_role {
	const char *arn;
	const char *session_name; /* Or NULL. */
	const char *token_file;
};

/* Trades the token in a file for the credentials of a role, by AssumeRoleWithWebIdentity. */
bool credentials_sts_assume(const struct credentials_setup *setup, const struct credentials_role *role,
			    struct credentials *credentials, struct cancel *cancel, struct error *error);

/* Runs a credential_process, for at most a minute. It gets no input, and shares our standard error. */
bool credentials_process_run(const char *command, struct credentials *credentials, struct cancel *cancel,
			     struct error *error);

/* Cuts a command into words as a shell would, but expands nothing. */
bool credentials_process_split(const char *command, struct strings *words, struct error *error);

/* Refuses a URL that would carry a container's token in the clear to anything but its own agent. */
bool credentials_agent_check_url(const char *url, struct error *error);

/* Sends a request, again while the failure looks transient. Otherwise as `transport_send`. */
bool credentials_remote_send(const struct credentials_setup *setup, const struct transport_request *request,
			     struct transport_reply *reply, struct cancel *cancel, struct error *error);

/* The trimmed content of a token file, which lies in `text`. It is read each time, since tokens rotate. */
const char *credentials_remote_token(const char *path, struct buffer *text, struct error *error);
