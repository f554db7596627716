/*
 * Finding entries. Lookups count towards a repository's rate limit, so what one has found is kept, and all
 * the ranges of a download share it.
 */
#pragma once

#include <pthread.h>

#include "store/gha/service.h"

struct gha_store {
	struct gha_service service;
	pthread_mutex_t lock; /* Guards the list, but not what its items hold. */
	struct gha_known *known;
};

void gha_forget_all(struct gha_store *store);

/* Asks the service whether the operation's object is there. To a job that may only write, it is not. */
enum store_result gha_find(struct call *call);

/* Asks whether any entry starts with `name`. */
enum store_result gha_find_named(struct call *call, const struct gha_name *name);

enum gha_reading {
	GHA_STARTING,   /* Wants the object as it is now. */
	GHA_CONTINUING, /* Wants the entry that was found last. */
};

/* Where the bytes of the operation's object are, as a new string. */
enum store_result gha_locate(struct call *call, enum gha_reading reading, char **url);

/* Has the next `gha_locate` ask for a new URL, unless another thread has done so since it got this one. */
void gha_note_expired(struct call *call, const char *url);

/*
 * Keeps an entry that a search by prefix has found for `key`, and takes its URL over. The next reading of
 * that key starts with it.
 */
bool gha_keep_match(struct call *call, const char *key, struct gha_entry *entry);

/* One lookup, in the operation's store. A job that may not read finds nothing. */
enum store_result gha_look_up(struct call *call, const struct gha_name *names, size_t count,
			      struct gha_entry *entry);
