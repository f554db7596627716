/*
 * The commands that move whole archives: save, restore, verify and export. All return a status to exit with.
 */
#pragma once

#include "cli/output/outcome.h"
#include "cli/session.h"

int transfer_command(struct session *session);

/*
 * Runs one of those commands for the session's tasks, with a display of their progress, and reports on each.
 */
int transfer(struct session *session, enum command command);

/* Logs the outcome of a job that has ended, and applies --soft-fail and --fail-on-miss. */
int transfer_conclude(const struct session *session, const struct outcome *outcome);
