/*
 * An operation is something that was asked of a store, such as a download. A call is one thread's part in it,
 * such as one range, with all the attempts that this takes.
 */
#pragma once

#include "cachepipe/http/retry.h"
#include "cachepipe/measure/monitor.h"
#include "cachepipe/store/store.h"
#include "store/naming.h"

/*
 * A store is a directory of a backend, so its packs, its marks and the stores nested in it share that
 * backend.
 */
struct store {
	struct backend *backend;
	bool owns_backend;
	unsigned other_users; /* How many more will close the store; see `store_share`. */
	char *directory;      /* Empty, or ending in a slash. */
	char *name;
	bool has_plain_names; /* It holds packs or marks. */
	struct store *packs, *marks;

	/* Of an encrypted store, with its packs and marks; otherwise NULL. */
	const struct age_identities *identities;
	const struct age_identity *identity; /* The one among them that encrypts, if any does. */
	struct store *clear;                 /* The store that it was opened in. Packs and marks have none. */
	struct store *owner;                 /* Of packs or marks: the store that they belong to. */
};

/* The key of the object that is called `name` within the store. False if no key has that name. */
bool store_key_of(const struct store *store, const char *name, char key[KEY_LIMIT + 1]);

/* Does what `store_key_of` does, for a name that is relative to the backend. */
bool store_key_at(const struct store *store, const char *name, char key[KEY_LIMIT + 1]);

/* Threads share it, and only read it. */
struct operation {
	const struct store *store;
	struct backend *backend;
	char *source; /* The backend's name and the object's together, fit for messages. */

	/* The object's, within the backend. Empty for the store itself, and in a store of one object. */
	const char *name;
	char *key; /* NULL in both those cases. */
	struct span span;
};

/* With `key` NULL, the operation is on the store itself. */
bool operation_start(struct operation *operation, const struct store *store, const char *key,
		     const char *method, enum span_purpose purpose, struct error *error);

/* `failure` is NULL after a success, or a miss. */
void operation_finish(struct operation *operation, const struct error *failure);

struct call {
	const struct operation *operation;
	struct cancel *cancel;
	struct error *error;
	struct retry retry;
};

/* A call on the same operation with attempts of its own, for a step that must not disturb `call`. */
struct call call_aside(const struct call *call, struct error *error);

/*
 * After a request for a pack has failed: STORE_MISSING if the store refused it only because it refuses to say
 * that anything is missing, as a bucket that may not be listed does. Any other refusal is tried once more.
 */
enum store_result call_explain_denial(struct call *call);

/* After a failed attempt: waits and returns true if another is due. Otherwise the error is final. */
bool call_again(struct call *call);

/*
 * Evaluates `attempt`, an `enum store_result`, until it does not fail or no other is due, and gives its last
 * value.
 */
#define CALL_WITH_RETRIES(call, attempt)                                                                     \
	__extension__({                                                                                      \
		enum store_result latest;                                                                    \
		do                                                                                           \
			latest = (attempt);                                                                  \
		while (latest == STORE_FAILED && call_again(call));                                          \
		latest;                                                                                      \
	})

/* Reports the start of a physical request. `monitor_finish` reports its end. */
void call_start_request(const struct call *call, struct span *span, const char *method,
			enum span_purpose purpose, uint64_t offset, uint64_t size);
