/* The options for signatures and for encryption, and keeping their keys from other programs. */
#pragma once

#include "cachepipe/job/agent.h"
#include "cli/options/options.h"

/*
 * Takes the keys out of the environment and the command line, and out of what /proc shows of those.
 * CACHEPIPE_ENCRYPT_KEY is left empty, so that a cachepipe which a child runs saves nothing in the clear.
 * Call this once the options are parsed, before any thread or child is started.
 */
void private_keys_hide(struct options *options);

/* Reads the keys that the options name. Any failure is ERROR_USAGE, which --soft-fail does not hide. */
bool private_keys_load(const struct options *options, struct agent *agent, struct error *error);

/* The command `keygen`. */
bool private_keys_generate(struct error *error);
