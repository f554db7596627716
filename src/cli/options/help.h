/* What cachepipe says about itself. */
#pragma once

#include <stdio.h>

#include "cli/options/options.h"

/* With COMMAND_NONE, the overview. */
void help_print(FILE *file, enum command command);

void help_print_version(FILE *file);
