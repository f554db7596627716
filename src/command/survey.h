/*
 * What `prune` and `du` learn of a store beyond its listing: whether the object under each key is
 * cachepipe's, when it was last used, and which packs it names.
 */
#pragma once

#include "cachepipe/command/catalog.h"

/* Manifests name no store, so all the copies that the catalog has of a pack stay or go together. */
struct known_pack {
	const char *name;
	uint64_t bytes; /* Of all the copies. */
};

enum finding {
	FINDING_NONE, /* The object was not examined, or could not be. */
	FINDING_GONE,
	FINDING_FOREIGN,
	FINDING_OURS,
};

/* The object under one key. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by meaning. */
struct surveyed_key {
	struct store *store;
	const struct store_object *object;
	const struct store_object *mark; /* Or NULL. */
	int64_t last_use; /* The later of its save and its mark; 0 if the store tells no time. */
	bool is_under_prefix;

	/* The caller says how much to read. */
	enum {
		READ_NOTHING,
		READ_HEADER,
		READ_MANIFEST
	} wanted;

	/* The rest is set by `survey_examine`. */
	enum finding finding;
	struct store_version version;
	bool is_newer_than_listed;
	bool has_unknown_packs; /* Its header is damaged, or of a later format. */
	struct {
		size_t *items; /* Indexes into the survey's packs. */
		size_t count, capacity;
	} packs;
	uint64_t restore_bytes; /* With READ_MANIFEST: what a restore into an empty directory fetches. */

	/*
	 * A link can show one directory as two stores, and a server does not say so. Keys that nothing tells
	 * apart are therefore *twins*, which may be one object. This is the index of the first of them, or
	 * else the key's own.
	 */
	size_t first_twin;
};

struct survey {
	const struct agent *agent;
	atomic_uint failures; /* Objects that could not be read or removed. */
	struct {
		struct surveyed_key *items; /* In the order of the catalog. */
		size_t count, capacity;
	} keys;
	struct {
		struct known_pack *items; /* By name. */
		size_t count, capacity;
	} packs;
};

/* Lists the keys and packs of a catalog, which must outlive the survey. Close it whatever the result. */
bool survey_open(struct survey *survey, const struct agent *agent, const struct catalog *catalog,
		 const char *prefix, struct error *error);
void survey_close(struct survey *survey);

/* Reads what is wanted of each key, over parallel connections, and then finds the twins. */
bool survey_examine(struct survey *survey, struct error *error);

/* NULL if the catalog has no such pack. */
const struct known_pack *survey_find_pack(const struct survey *survey, const char *name);

/*
 * Makes a failure on one object a warning. False if there have been too many for that, or the job is
 * cancelled.
 */
bool survey_tolerate(struct survey *survey, const struct error *error);
