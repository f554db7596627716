/* --auto: turning a project's plan into the session's tasks, and taking them through a step of the job. */
#pragma once

#include "cli/session.h"

/* Makes `session->plan`, as the options ask for it. */
bool auto_make_plan(struct session *session, struct error *error);

/* Adds a task for each cache of the plan, and logs the caches that are left out. */
bool auto_add_caches(struct session *session, struct error *error);

/* Warns if a plan has no cache that this job can use, and says what to do about it. */
void auto_warn_if_idle(const struct session *session);

/* Before and after each turn of a restore: decides how each cache is restored, and notes what came of it. */
void auto_prepare_restore(struct session *session, enum task_turn turn);
void auto_finish_restore(struct session *session, enum task_turn turn);

/* Before a save, passes over the caches that must not be saved. Afterwards, notes what came of it. */
void auto_prepare_save(struct session *session);
void auto_finish_save(struct session *session);

/* Logs why a restore was no exact hit, or that a save has lost its key to another job. */
void auto_explain(const struct session *session, enum command command, const struct task *task);
