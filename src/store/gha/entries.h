/*
 * Finding entries. Lookups count towards a repository's rate limit, so what one has found is kept, and all
 * the ranges of a download share it. A pack never changes, so it is looked up again only when its URL
 * expires.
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

/* How old an answer may be. */
enum gha_freshness {
	GHA_ASK,    /* The service is asked now. */
	GHA_RECALL, /* The answer that this process last got will do, unless it has saved the object since. */
};

/*
 * The name of the newest entry of the operation's object, or an empty one with STORE_MISSING. To a job that
 * may only write, every object is missing.
 */
enum store_result gha_newest(struct call *call, enum gha_freshness freshness, struct gha_name *name);

/* Drops the answer that is kept for the operation's object, which has just been saved. */
void gha_forget(struct call *call);

/* Keeps a reservation, and takes its `id` over, for the next upload of the operation's object. */
bool gha_keep_reservation(struct call *call, struct multipart *upload);

/* Hands such a reservation to `upload`, if there is one. */
bool gha_take_reservation(struct call *call, struct multipart *upload);

/* Asks whether any entry starts with `name`. */
enum store_result gha_find_named(struct call *call, const struct gha_name *name);

enum gha_reading {
	GHA_LOOKING,    /* Wants the object as it is now. The downloads that follow get the same answer. */
	GHA_STARTING,   /* Wants the object as the last look found it; or without one, as it is now. */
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
