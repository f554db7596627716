/* `plan`: what --auto would do, for people, as JSON, or as a file to edit. */
#pragma once

#include "cli/session.h"

int plan_command(struct session *session);

/* `env`: prints the variables that `run --auto` would give its command. */
int plan_print_variables(struct session *session);
