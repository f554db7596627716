/* Turning what the command line says into the agent's stores, and a cache's key and fallbacks. */
#pragma once

#include "cachepipe/job/job.h"

/* What the command line says, before any template is expanded. */
struct address {
	const char *store; /* NULL for the default. */
	const char *key;   /* A template, an object's URL or "-"; NULL for a command on the whole store. */
	const char *signed_as; /* The template of the key that one object is signed for, or NULL. */
	const struct strings *fallbacks;
	const struct strings *fallback_stores;
	const struct store_config *config;
	const struct warnings *details; /* Hears of each file that is hashed; may be NULL. */
};

/* Opens the agent's stores, which reads and creates nothing in them. One object has no fallback stores. */
bool address_open(struct agent *agent, const struct address *address, struct error *error);

/* After `address_open`, sets the cache's key and fallbacks. Their templates may read files to hash them. */
bool address_expand(struct agent *agent, struct cache *cache, const struct address *address,
		    struct error *error);

/* Drops idle connections, whose descriptors libcurl would let a child process inherit. */
void address_hang_up(const struct agent *agent);

/* Frees what either call has set, even if the call failed. */
void address_close(struct agent *agent, struct cache *cache);
