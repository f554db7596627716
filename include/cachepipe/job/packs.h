/*
 * Where the packs of a manifest are: in the store that held it, or else in one of the agent's other stores.
 */
#pragma once

#include "cachepipe/archive/incremental/pack.h"
#include "cachepipe/job/agent.h"

/* The places to look, in order. Free `items`. */
struct pack_stores {
	struct store **items;
	size_t count;
};

/* `holder` is the store of the manifest. */
void packs_list_stores(const struct agent *agent, struct store *holder, struct pack_stores *stores);

/* Set all but the results. */
struct pack_check {
	const struct agent *agent;
	struct store *holder;
	const struct pack_set *set;
	size_t count; /* How many of its packs to ask for, from the first; at most PACK_LIMIT. */
	unsigned connections;
	struct cancel *cancel;

	size_t lost_count;       /* The used packs that no store has at their size, */
	const struct pack *lost; /* and one of them, or NULL. */
};

bool packs_count_lost(struct pack_check *check, struct error *error);

/* The error of a restore that lacks a pack. */
bool packs_fail_lost(const char *name, struct error *error);
