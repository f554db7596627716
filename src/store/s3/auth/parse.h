/* Credentials out of what a source gave. Free them after a failure too. No message quotes a key. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "store/s3/auth/credentials.h"

/* Copies and checks the parts. Any may be NULL or empty, but the two keys are needed. */
bool credentials_parse_parts(const char *access_key, const char *secret_key, const char *session_token,
			     const char *expiration, struct credentials *credentials, struct error *error);

/* The JSON of a container's agent or of the instance metadata service. */
bool credentials_parse_agent(const void *text, size_t size, struct credentials *credentials,
			     struct error *error);

/* The JSON that a credential_process prints. */
bool credentials_parse_process(const void *text, size_t size, struct credentials *credentials,
			       struct error *error);

/* The XML of STS. A refusal fails with its code, and then its message in parentheses. */
bool credentials_parse_sts(const void *text, size_t size, struct credentials *credentials,
			   struct error *error);
