/* From the command line and the environment to options that make sense together. Opens no file. */
#pragma once

#include "cli/options/options.h"

/*
 * Gives the first mistake as ERROR_USAGE, but reads on past it, so that `--json` is known wherever it stands.
 * `argv` ends in NULL and must outlive `options`, which is to be freed after a failure too.
 */
bool parse(char **argv, struct options *options, struct error *error);

/* The command of that name. Failing, suggests one. */
bool parse_command(const char *name, enum command *command, struct error *error);
