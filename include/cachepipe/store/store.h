/*
 * A place that holds archives by key, such as a directory or a bucket. A store of one object (an object's
 * URL, or "-" for a pipe) ignores the key.
 *
 * Calls block, retry what is transient, and return soon after `cancel` is raised. They never raise it
 * themselves. Any number of threads and jobs may use one store at once, and share its connections and
 * credentials. Archives move through the headers in transfer/.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/archive/encryption/identity.h"
#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/table.h"
#include "cachepipe/pipeline/spill.h"

#define STORE_UNSIZED UINT64_MAX
#define STORE_USUAL_RETRIES 5

/* A store keeps a copy of this, but what it points to must outlive the store. NULL is unset. */
struct store_config {
	struct strings headers; /* "Name: value" */
	const char *token;
	const char *cacert;
	const char *cert, *cert_key; /* A client certificate. The key may be in the same file. */
	const char *endpoint;
	const char *region;
	const char *addressing; /* "auto", "path" or "virtual" */
	const char *storage_class;
	const char *sse;
	const char *sse_kms_key;
	int64_t stall_timeout;
	unsigned retries;
	bool adapts_retries; /* The user did not choose their number; see http/retry.h. */
	const struct warnings *warnings;
};

/* What one upload or one reader of a download may use. */
struct store_budget {
	size_t memory;
	unsigned connections; /* At most; fewer if `memory` cannot feed them. */
	unsigned workers;     /* The threads that may encrypt or decrypt; 0 for the caller alone. */
	size_t part_size;     /* 0 for the default. */
	struct spill *spill;
};

enum store_result {
	STORE_OK,
	STORE_MISSING, /* No such object. */
	STORE_EXISTS,  /* A write was refused because the key is taken. */
	STORE_FAILED,  /* Only this one fills in the error. */
};

enum store_feature {
	STORE_LISTS = 1 << 0,           /* May be able to list; only trying tells for an HTTP server. */
	STORE_ONE_OBJECT = 1 << 1,      /* Named by an object's URL, or a pipe. */
	STORE_PIPE = 1 << 2,            /* Can be read or written only once. */
	STORE_PARTS = 1 << 3,           /* Takes a large upload over several connections. */
	STORE_MATCHES = 1 << 4,         /* Chooses among fallbacks itself, in `store_match`. */
	STORE_IMMUTABLE = 1 << 5,       /* Cannot remove an object. One that is overwritten is only hidden. */
	STORE_READ_ONLY = 1 << 6,       /* Has told this job that it may not write. */
	STORE_RATIONS_LOOKUPS = 1 << 7, /* Each object that a job reads counts towards a rate limit. */
	STORE_MAY_ALIAS = 1 << 8,       /* Links or mounts may show one directory under several names. */
};

struct store;

/* Whether `text` is "-" or a URL of some kind of store, rather than a key or a path. */
bool store_is_location(const char *text);

/*
 * Opening a store neither touches the network nor creates anything. A bad location or setting is ERROR_USAGE.
 */
struct store *store_open(const char *location, const struct store_config *config, struct error *error);
struct store *store_open_object(const char *url, const struct store_config *config, struct error *error);

/*
 * A store to read from after `first`, with its settings; but its headers only if they are meant for this
 * kind.
 */
struct store *store_open_fallback(const char *location, const struct store *first, struct error *error);

/* The store in the directory `name` of `parent`, which must outlive it. */
struct store *store_open_nested(struct store *parent, const char *name);

/*
 * The store "@age/FINGERPRINT" within `clear`, whose objects are age files and have names that end in ".age".
 * It encrypts for the identity that has the fingerprint, and decrypts with any. If none has, it can be listed
 * and removed from, but not written to. A store of one object is encrypted where it is. `identities` must
 * outlive the store; `clear` may be closed first.
 */
struct store *store_open_encrypted(struct store *clear, const struct age_identities *identities,
				   const char *fingerprint);

/* Gives the store one more user, who closes it too. Opening, sharing and closing are for one thread. */
struct store *store_share(struct store *store);

/* NULL is fine. */
void store_close(struct store *store);

/*
 * Beside its keys a store holds packs, which incremental caches share, in "@packs/", and marks of use, in
 * "@used/". These give such a part as a store of its own, to be used with any call here or in transfer/. Its
 * keys are the objects' names: up to 200 of `A-Z a-z 0-9 . _ -`, with no dot first. It belongs to `store`,
 * and is not closed. NULL for a store of one object.
 */
struct store *store_packs(struct store *store);
struct store *store_marks(struct store *store);

/* Closes the idle connections, whose descriptors a child process would otherwise inherit. */
void store_hang_up(struct store *store);

bool store_is_encrypted(const struct store *store);

/* The store that an encrypted one was opened in. Any other gives itself. */
struct store *store_in_clear(struct store *store);

/* Whether both are in the clear, or both encrypt for one identity. Only such stores may share packs. */
bool store_is_encrypted_alike(const struct store *a, const struct store *b);

bool store_has(const struct store *store, enum store_feature feature);

/* Returns, for a message, why the store cannot list, or is immutable. */
const char *store_limitation(const struct store *store);

/* The location, without credentials or a signed query. */
const char *store_name(const struct store *store);

/* The directory (or, for one object, the file) that a local store was opened by; otherwise NULL. */
const char *store_local_path(const struct store *store);

struct store_object {
	char *key;
	uint64_t size;
	int64_t modified; /* Nanoseconds since the epoch. */
};

/*
 * Looks for an object in one round trip. Fills in `size` and `modified` where the store tells them, and
 * leaves `key` NULL. What can only be written (a pipe, a URL signed for PUT) is STORE_MISSING. Unlike in a
 * listing, the size of an encrypted object is that of what it decrypts to.
 */
enum store_result store_stat(struct store *store, const char *key, struct store_object *object,
			     struct cancel *cancel, struct error *error);

/*
 * `store_stat` that also appends the object's last `size` bytes, or all of a shorter one, to `tail`. It
 * appends nothing where they could be had only by downloading all the rest: from a server that ignores
 * ranges. An encrypted object takes more round trips, and has the size 0 if it cannot be decrypted.
 */
enum store_result store_stat_tail(struct store *store, const char *key, struct store_object *object,
				  size_t size, struct buffer *tail, struct cancel *cancel,
				  struct error *error);

/*
 * For a store with STORE_MATCHES: the key that one of `prefixes` is, or else the newest that it starts. An
 * earlier prefix wins, other things being equal. Those that have nothing more to offer are taken off the
 * list, so a second call gives the next match. `*matched` is the caller's to free.
 *
 * Such a store may have to read a long key from the archive's header, where a save puts it as
 * HEADER_NOTE_KEY.
 */
enum store_result store_match(struct store *store, struct strings *prefixes, char **matched,
			      struct cancel *cancel, struct error *error);

/*
 * Claims `key` for this process's next upload of it, ahead of some `bytes` of packs that would be wasted if
 * another job took the key. STORE_EXISTS if one has: with `replaces`, if it has replaced the object that was
 * last seen here. A store that can remove what is wasted does nothing, and gives STORE_OK.
 */
enum store_result store_reserve(struct store *store, const char *key, bool replaces, uint64_t bytes,
				struct cancel *cancel, struct error *error);

/* What tells one object from the next under the same key. */
struct store_version {
	uint64_t size;    /* STORE_UNSIZED if the store does not say. */
	int64_t modified; /* 0 if it does not say. */
	char tag[160];    /* Such as an ETag; may be empty. */
};

/* Some stores answer STORE_OK for a key that was not there. */
enum store_result store_remove(struct store *store, const char *key, struct cancel *cancel,
			       struct error *error);

/*
 * Removes the key only if it still holds `version`, and otherwise gives STORE_EXISTS. Where the server has no
 * conditional removal, a write during the last round trip can still be lost.
 */
enum store_result store_remove_version(struct store *store, const char *key,
				       const struct store_version *version, struct cancel *cancel,
				       struct error *error);

struct store_listing {
	struct store_object *items;
	size_t count;
	size_t capacity;

	/*
	 * Of a listing with no prefix: the directories that may be nested stores, and whether it saw these
	 * parts.
	 */
	struct strings nested;
	bool has_packs, has_marks, has_encrypted;
	size_t names;         /* All that the listing went through, whether keys or not. */
	uint64_t fingerprint; /* A hash of the top directory's items; 0 if it cannot be in a loop. */
};

/*
 * Every key that starts with `prefix`, over all pages, in no order, and none from a store nested under this
 * one. STORE_MISSING if the store cannot list.
 */
enum store_result store_list(struct store *store, const char *prefix, struct store_listing *listing,
			     struct cancel *cancel, struct error *error);
void store_listing_free(struct store_listing *listing);

/* Appends the fingerprints of the encrypted stores within `clear`. STORE_MISSING if it cannot list. */
enum store_result store_list_encrypted(struct store *clear, struct strings *fingerprints,
				       struct cancel *cancel, struct error *error);

/*
 * A server that follows links which lead back up shows directories without end, and with two such links their
 * number doubles at each step. This counts a directory's fingerprint in `fingerprints`, which starts zeroed,
 * and tells whether it has now been seen too often for anything else.
 */
bool store_is_looping(struct table *fingerprints, uint64_t fingerprint);

#define STORE_LOOP_ADVICE "one directory appears under ever more names (remove the symbolic links that loop)"

/*
 * Removes the unfinished uploads and temporary files that cachepipe left for keys starting with `prefix`,
 * if older than `before` (since the epoch). Describes each in `swept`; with `dry_run`, only that.
 */
bool store_sweep(struct store *store, const char *prefix, int64_t before, bool dry_run, struct strings *swept,
		 struct cancel *cancel, struct error *error);

/* The version of libcurl, or "missing" if it cannot be loaded. */
const char *store_libcurl_version(void);
