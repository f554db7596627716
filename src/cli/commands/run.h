/* The `run` command: restore, run, save. */
#pragma once

#include "cli/session.h"

/* Opens the session itself, since the command runs even where that fails. Returns the status to exit with. */
int run_command(struct session *session);
