/* The `inspect` command. */
#pragma once

#include "cli/session.h"

/* Returns the status to exit with. */
int describe_command(struct session *session);
