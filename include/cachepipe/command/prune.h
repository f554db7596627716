/* Removing old archives. An object counts, and can go, only once cachepipe's header has been seen in it. */
#pragma once

#include "cachepipe/job/job.h"

struct prune_rules {
	const char *prefix;
	int64_t older_than; /* Negative for no rule. */
	uint64_t max_size;  /* Of the archives that stay; UINT64_MAX for no rule. */
	bool dry_run;
};

/* With `dry_run`, "removed" is what would be. */
struct pruning {
	struct store_listing removed; /* Oldest first. */
	struct strings swept;         /* Unfinished uploads and temporary files over a day old, for people. */
	uint64_t removed_bytes;
	uint64_t kept, kept_bytes; /* All else that was listed, but for `foreign`. */
	uint64_t foreign;          /* Objects that were looked into and are not cachepipe's. */
};

/*
 * An object that cannot be read or removed is a warning at once and a failure at the end, so that one such
 * does not let the store grow for ever. `pruning` is true to what was done, and is to be freed, either way.
 */
bool prune(const struct job *job, const struct prune_rules *rules, struct pruning *pruning,
	   struct error *error);
void prune_free(struct pruning *pruning);
