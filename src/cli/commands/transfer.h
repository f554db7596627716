/* The commands that move a whole archive: save, restore and verify. All return a status to exit with. */
#pragma once

#include "cli/session.h"

int transfer_command(struct session *session);

/* Runs one of those jobs with a display of its progress, and reports on it. The caller frees `report`. */
int transfer(struct session *session, enum command command, struct report *report);

/* Logs the outcome of a job that has ended, and applies --soft-fail and --fail-on-miss. */
int transfer_conclude(const struct session *session, enum command command, const struct report *report,
		      const struct summary_totals *io);
