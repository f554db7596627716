/* The commands that deal in keys rather than archives. Each returns a status to exit with. */
#pragma once

#include "cli/session.h"

int keys_print(struct session *session);
int keys_list(struct session *session);
int keys_measure(struct session *session);
int keys_remove(struct session *session);
int keys_prune(struct session *session);
