/* What is wrong with a command line whose options are each right. */
#pragma once

#include "cli/options/options.h"

/* Fails with ERROR_USAGE. */
bool conflicts_check(const struct options *options, struct error *error);

/* Who has standard output, where it is not free for a report; otherwise NULL. */
const char *conflicts_stdout_owner(const struct options *options);
