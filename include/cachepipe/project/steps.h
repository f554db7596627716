/*
 * What one step of a job does with the caches of its plan, and what it passes on to the later steps.
 *
 * The rules are these. A restore never replaces what the job already has. Every step saves what it added. A
 * save uses the key of the job's restore, whatever has happened to the checkout since, and is refused if that
 * key no longer describes what was built.
 */
#pragma once

#include "cachepipe/project/plan.h"

/* Fills in what the plan says of a cache, which borrows from `planned`: call this again after a change. */
void steps_describe_cache(const struct planned *planned, struct cache *cache);

/* Whether a restore takes all that the cache has, because only the cache knows what its paths are called. */
bool steps_restores_everything(const struct planned *cache);

/* Whether every match is as good as the key, so that it may replace a tree whose install is then skipped. */
bool steps_any_match_will_do(const struct planned *cache);

/* Whether a restore that replaces a tree also removes what the cache lacks. */
bool steps_replaces_clean(const struct planned *cache);

/*
 * For outputs or an installed tree whose paths already hold files. If an earlier step of this job made them,
 * the cache takes that step's key. Otherwise the files predate the job, which the notes then say.
 */
void steps_find_maker(const struct plan *plan, struct planned *cache);

/* Whether an earlier step of this job has restored the same key. The cache then takes that step's notes. */
bool steps_join_earlier_restore(const struct plan *plan, struct planned *cache);

/* Does what the cache's tool needs before its files appear. If that fails, they must not be restored. */
bool steps_before_restore(const struct plan *plan, struct planned *cache, struct error *error);

/* Settles what the save leaves out. False, with the reason, if the cache must not be saved. */
bool steps_before_save(const struct plan *plan, struct planned *cache, struct error *objection);

/* Writes the cache's key and notes down for the job's later steps. */
void steps_remember(const struct plan *plan, const struct planned *cache);
