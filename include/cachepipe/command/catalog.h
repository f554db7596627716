/* Listing and removing the keys of a store. */
#pragma once

#include "cachepipe/job/agent.h"

/* Expands a PREFIX, which unlike a key may be empty but cannot be a URL. Returns a new string. */
char *catalog_prefix(const struct agent *agent, const char *template, struct error *error);

struct catalog_request {
	const char *prefix; /* Only the keys that start with this are listed, in each store. */
	bool recursive;
	bool wants_packs, wants_marks;
	bool of_other_identities; /* Only the encrypted stores whose identity the agent lacks. */
};

/* What one store holds. Each listing is sorted by name, as bytes. */
struct listed_store {
	struct store *store;
	unsigned depth; /* 0 for the named store, and the encrypted ones directly within it. */
	struct store_listing keys, packs, marks;
};

/*
 * The named store and those nested in it, by name. For an agent with a key, each of them stands for the
 * encrypted stores of the agent's identities within it.
 */
struct catalog {
	const char *name; /* The location of the store that the user named. */
	struct listed_store *items;
	size_t count, capacity;
	size_t passed_over; /* Directories that may be nested stores, where the request is not recursive. */

	/* Nested stores that could not be listed. Each was a warning, and its listings are empty. */
	atomic_uint unlisted;
};

/* Fails if the agent's own store cannot be listed. Free `catalog` either way. */
bool catalog_list(const struct agent *agent, const struct catalog_request *request, struct catalog *catalog,
		  struct error *error);

/* Whether a catalog in the clear has seen encrypted stores, which it leaves out. */
bool catalog_has_encrypted(const struct catalog *catalog);

/* A command calls this last. It fails if any nested store is missing from the catalog. */
bool catalog_check_whole(const struct catalog *catalog, struct error *error);

void catalog_free(struct catalog *catalog);

/* The object of that name in one of a store's listings, or NULL. */
const struct store_object *catalog_find(const struct store_listing *listing, const char *name);

/* A number of objects, and their size together. */
struct tally {
	uint64_t count, bytes;
};

static inline void tally_add(struct tally *tally, uint64_t bytes)
{
	tally->count++;
	tally->bytes += bytes;
}

/* Counts the packs of all the catalog's stores. */
struct tally catalog_packs(const struct catalog *catalog);

/* How many requests a command that goes through a catalog may have in flight. */
unsigned catalog_connections(const struct agent *agent);

/* Removes `key`, for each of the agent's identities if it has any, and tells whether it was there. */
bool catalog_remove(const struct agent *agent, const char *key, bool *found, struct error *error);
