/* The environment variables by which a cloud's own tools are set up. */
#pragma once

#include <stdbool.h>

#include "cachepipe/base/buffer.h"

/*
 * Adds "NAME=value" for each variable whose name starts with `prefix`. Values are trimmed, since a secret
 * that is pasted into a CI system's form often brings a newline with it.
 */
void variables_copy(struct strings *variables, const char *prefix);

/* The value among those copied, or NULL if it is unset or empty. */
const char *variables_get(const struct strings *variables, const char *name);

/* Whether CACHEPIPE_NO_METADATA forbids asking the platform for the identity of this machine or container. */
bool variables_forbid_metadata(void);
