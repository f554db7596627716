/* Keys, and the templates that make them. */
#pragma once

#include <stdbool.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"

/* Whether a KEY argument, as typed, is "-" or the URL of one object. */
bool key_is_location(const char *argument);

/*
 * Expands `{os}`, `{arch}`, `{env:NAME}`, `{hash:GLOB,...}` and `{{`, with globs relative to `directory`, and
 * checks that the result is a valid key. Returns a new string. A bad template is ERROR_USAGE.
 */
char *key_expand(const char *template, const char *directory, const struct cancel *cancel,
		 struct error *error);
