/*
 * Removing archives, and the packs and marks that are then of no use. An object under a key counts, and can
 * go, only once cachepipe's header has been seen in it; and it goes only if it is still the one that was
 * seen. An encrypted store whose identity the agent lacks cannot be looked into, so it goes only as a whole.
 */
#pragma once

#include "cachepipe/command/catalog.h"

struct prune_rules {
	const char *prefix;
	int64_t older_than;   /* Negative for no rule. */
	int64_t unused_for;   /* Negative for no rule. */
	uint64_t max_size;    /* What may stay of archives and their packs; UINT64_MAX for no rule. */
	uint64_t keep_newest; /* UINT64_MAX for no rule. */
	bool per_cache;       /* `keep_newest` counts within each series of keys; see key/auto_key.h. */
	bool recursive;
	bool dry_run;
};

struct pruned {
	const struct store *store;
	const struct store_object *object;
};

/* With `dry_run`, "removed" is what would be. */
struct pruning {
	struct catalog catalog; /* What the store held at the start. */
	struct catalog others;  /* The encrypted stores of other identities. */
	struct {
		struct pruned *items; /* The least recently used first. */
		size_t count, capacity;
	} removed;
	uint64_t removed_bytes;
	struct tally kept;        /* All else under the prefix, but for `foreign`. */
	uint64_t foreign;         /* Objects that were looked into and are not cachepipe's. */
	struct tally kept_others; /* Of the stores of other identities that stay, with all that they hold. */

	struct tally removed_packs, kept_packs;
	struct tally young_packs; /* Kept packs that no manifest names, which a running save may need. */
	struct strings swept;     /* Unfinished uploads and temporary files over a day old, for people. */
};

/*
 * An object that cannot be read or removed is a warning at once and a failure at the end, so that one such
 * does not let the store grow for ever. `pruning` is true to what was done, and is to be freed, either way.
 */
bool prune(const struct agent *agent, const struct prune_rules *rules, struct pruning *pruning,
	   struct error *error);
void prune_free(struct pruning *pruning);
