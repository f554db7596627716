/* The options for signatures, and keeping the private key from other programs. */
#pragma once

#include "cachepipe/job/trust.h"
#include "cli/options/options.h"

/*
 * Takes CACHEPIPE_SIGN_KEY out of the environment, and out of what /proc shows of it. Call this once the
 * options are parsed, before any thread or child is started.
 */
void signing_hide_variable(void);

/* Reads the keys that the options name. Any failure is ERROR_USAGE, which --soft-fail does not hide. */
bool signing_load(const struct options *options, struct trust *trust, struct error *error);
