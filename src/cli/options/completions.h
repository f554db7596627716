/* Completion scripts, written from the table of options. */
#pragma once

#include <stdio.h>

#include "cachepipe/base/error.h"

/* `shell` is "bash", "zsh" or "fish"; another is ERROR_USAGE. */
bool completions_print(FILE *file, const char *shell, struct error *error);
