/* Which archives a prune removes. Nothing here touches a store. */
#pragma once

#include "cachepipe/command/prune.h"
#include "command/survey.h"

/* Whether the rules could remove the key or count it, so that it must be examined. */
bool prune_rules_concern(const struct prune_rules *rules, int64_t now, const struct surveyed_key *key);

/*
 * Returns a new array of the keys that are to go, the least recently used first, with NULL after the last.
 * Twins count once, and go only if all of them would.
 */
const struct surveyed_key **prune_rules_judge(const struct prune_rules *rules, int64_t now,
					      const struct survey *survey);

/*
 * Whether a store that cannot be looked into goes: all that it holds is older than an age rule, and neither
 * the prefix nor --keep-newest spares a key of it.
 */
bool prune_rules_doom_whole(const struct prune_rules *rules, int64_t now, const struct listed_store *listed);
