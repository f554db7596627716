/*
 * The steps of a prune, and what they share.
 *
 *	list ─▶ examine ─▶ judge ─▶ remove archives ─▶ list and examine what is new ─▶ remove packs and marks
 *
 * Nothing is locked. A save that commits after the second listing may have lost a pack, which makes its key a
 * miss that the next save heals.
 */
#pragma once

#include "cachepipe/base/clock.h"
#include "cachepipe/command/prune.h"

/* A younger leftover may belong to a save that is still running. */
#define LEFTOVER_AGE (SECOND * 60 * 60 * 24)

/*
 * A pack's name. Manifests name no store, so all the copies that the catalog has of it stay or go together.
 */
struct known_pack {
	const char *name;
	uint64_t bytes;   /* Of all the copies. */
	bool is_counted;  /* Towards --max-size. */
	bool was_dropped; /* A manifest that named it has been removed. */
	bool is_needed;   /* A manifest that stays names it. */
};

enum finding {
	FINDING_NONE, /* It was not looked into, or could not be. */
	FINDING_GONE,
	FINDING_FOREIGN,
	FINDING_OURS,
};

/* The object under one key. */
struct candidate {
	const struct shelf *shelf;
	const struct store_object *object;
	int64_t last_use; /* The later of its save and its mark; 0 if the store tells no time. */
	bool is_under_prefix;

	/* Set by examining it. The packs are looked for only if the catalog has any. */
	enum finding finding;
	struct store_version version;
	bool is_newer_than_listed;
	bool has_unknown_packs; /* Its header is damaged, or of a later format. */
	struct {
		size_t *items; /* Indexes into the pruner's. */
		size_t count, capacity;
	} packs;

	bool is_spared, is_doomed, is_removed;
};

/* In the order of the catalog. Starts zeroed. */
struct candidates {
	struct candidate *items;
	size_t count, capacity;
};

struct pruner {
	const struct job *job;
	const struct prune_rules *rules;
	struct pruning *pruning;
	int64_t now;
	atomic_uint failures;
	struct candidates candidates;
	struct {
		struct known_pack *items; /* By name. */
		size_t count, capacity;
	} packs;
};

/* examine.c */

/*
 * Makes a failure on one object a warning. False if there have been too many for that, or the job is
 * cancelled.
 */
bool pruner_tolerate(struct pruner *pruner, const struct error *error);

/* Adds one for each key in the catalog. */
bool candidates_add(struct candidates *candidates, const struct catalog *catalog, const char *prefix,
		    struct error *error);
void candidates_free(struct candidates *candidates);

/* Reads the start of each candidate that is wanted, over parallel connections. */
bool candidates_examine(struct candidates *candidates, struct pruner *pruner,
			bool (*is_wanted)(const struct pruner *, const struct candidate *),
			struct error *error);

/* rules.c */

/* Whether the rules could remove the candidate or count it, so that it must be examined. */
bool rules_concern(const struct pruner *pruner, const struct candidate *candidate);

/*
 * Sets `is_doomed`. `order` has a pointer to each candidate, and is left with the least recently used first.
 */
void rules_judge(struct pruner *pruner, struct candidate **order);

/* packs.c */

/* Fills in the pruner's packs from its catalog. */
bool packs_index(struct pruner *pruner, struct error *error);

/* NULL if the catalog has no such pack. */
struct known_pack *packs_find(const struct pruner *pruner, const char *name);

/* After the archives have been removed. */
bool packs_prune(struct pruner *pruner, struct error *error);

/* prune.c */

/* Packs or marks that are to go. Starts zeroed; free `items`. */
struct removals {
	struct removal {
		struct store *store;
		const struct store_object *object;
		bool is_done;
	} * items;
	size_t count, capacity;
};

bool removals_add(struct removals *removals, struct store *store, const struct store_object *object,
		  struct error *error);

/* Over parallel connections. In a dry run it only calls them done. */
bool removals_carry_out(struct removals *removals, struct pruner *pruner, struct error *error);
