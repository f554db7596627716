/* The commands that move whole archives: save, restore and verify. All return a status to exit with. */
#pragma once

#include "cli/session.h"

int transfer_command(struct session *session);

/* Runs one of those for the session's caches, with a display of their progress, and reports on each. */
int transfer(struct session *session, enum command command);

/* Logs the outcome of a job that has ended, and applies --soft-fail and --fail-on-miss. */
int transfer_conclude(const struct session *session, enum command command, const char *title,
		      const struct job *job, const struct report *report, const struct summary_totals *io);
