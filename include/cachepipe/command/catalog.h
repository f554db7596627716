/* Listing and removing the keys of a store. */
#pragma once

#include "cachepipe/job/job.h"

/* Expands a PREFIX, which unlike a key may be empty but cannot be a URL. Returns a new string. */
char *catalog_prefix(const struct job *job, const char *template, struct error *error);

/* The keys with that prefix, sorted as bytes. A store that cannot list fails. Free `listing` either way. */
bool catalog_list(const struct job *job, const char *prefix, struct store_listing *listing,
		  struct error *error);

/* Removes `job->key`, and tells whether it was there. */
bool catalog_remove(const struct job *job, bool *found, struct error *error);
