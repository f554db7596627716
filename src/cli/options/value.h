/* Turning an option's text into its field. */
#pragma once

#include "cli/options/options.h"

/*
 * `text` must outlive `options`. For a switch it is a variable's "true" or "false", or NULL if the option was
 * given. `origin` is what an error calls the option. A bad value is ERROR_USAGE.
 */
bool value_set(struct options *options, const struct option_spec *option, const char *origin,
	       const char *text, struct error *error);
