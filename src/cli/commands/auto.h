/* --auto: turning a project's plan into the session's caches, and saying why one was not a hit. */
#pragma once

#include "cli/session.h"

/* Makes `session->plan`, as the options ask for it. */
bool auto_make_plan(struct session *session, struct error *error);

/* Then adds its caches to the session, and logs those that are left out. */
bool auto_add_caches(struct session *session, struct error *error);

/* Warns that a plan has no cache at all, and says what to do about it. */
void auto_warn_if_empty(const struct plan *plan);

/* After a restore. Unless the hit was exact, logs how the key differs from the nearest in the stores. */
void auto_explain_restore(const struct session *session, const struct cache *cache);

/* Before a save, passes over the caches that no longer belong to their keys. */
void auto_prepare_save(struct session *session);

/* After a save that found its key taken, though this job's restore had not, suggests --variant. */
void auto_explain_save(const struct session *session, const struct cache *cache);
