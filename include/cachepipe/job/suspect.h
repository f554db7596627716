/*
 * Keys whose caches this agent has found damaged.
 *
 * Damage in the middle of an archive shows only to a restore, and the save that could replace the archive
 * is often another process. So the restore leaves a note in the state directory, and a save that finds its
 * key taken and noted has the whole archive checked. A note that is lost or stale costs only time.
 */
#pragma once

#include "cachepipe/job/agent.h"

void suspect_note(const struct agent *agent, const struct store *store, const char *key);
bool suspect_is_noted(const struct agent *agent, const struct store *store, const char *key);

/* Removes the note about a key in the agent's own store. */
void suspect_clear(const struct agent *agent, const char *key);
