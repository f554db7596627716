/* What counts as a secret by its name, and the secrets that this process has been given. */
#pragma once

#include "cachepipe/base/buffer.h"

/*
 * Whether a variable, an option or a setting is named like a secret: NPM_TOKEN, _authToken and db.password
 * are; TOKEN_FILE, CACHE_KEY and PWD are not. The name is the first `length` bytes.
 */
bool secret_is_name(const char *name, size_t length);

/*
 * Remembers a credential or a key of cachepipe's own, so that a save can look for it. `origin` is what a
 * message calls it, such as "the signing key". Credentials belong to the process and not to one job, so this
 * list is global. Any thread may add to it. A NULL value is ignored.
 */
void secret_remember(const char *origin, const char *value);

/* Adds copies of all that has been remembered to two lists that run in step. */
void secret_recall(struct strings *origins, struct strings *values);
