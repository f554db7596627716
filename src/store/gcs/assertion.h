/* The signed JSON Web Token by which a service account proves who it is. */
#pragma once

#include <jansson.h>

#include "cachepipe/base/buffer.h"

/*
 * Writes one to `token`, which starts empty. `account` is a key file that has client_email and private_key.
 */
bool gcs_sign_assertion(const json_t *account, const char *audience, const char *scope, struct buffer *token,
			struct error *error);
