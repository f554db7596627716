/*
 * A place that holds archives by key: a directory, an HTTP server or an S3 bucket. A store of one object (an
 * object's URL, or "-" for a pipe) ignores the key.
 *
 * Calls block, may be made from several threads, retry what is transient, and return soon after `cancel` is
 * raised. They never raise it themselves. Archives move through upload.h and download.h.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/base/name.h"
#include "cachepipe/pipeline/spill.h"

/* Must outlive the store. NULL is unset; `AWS_*` variables are read by the S3 driver. */
struct store_config {
	struct strings headers; /* "Name: value" */
	const char *token;
	const char *cacert;
	const char *endpoint;
	const char *region;
	const char *addressing; /* "auto", "path" or "virtual" */
	const char *storage_class;
	const char *sse;
	const char *sse_kms_key;
	int64_t stall_timeout;
	unsigned retries;
	const struct warnings *warnings;
};

/* What one upload or one reader of a download may use. */
struct store_budget {
	size_t memory;
	unsigned connections; /* At most; fewer if `memory` cannot feed them. */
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
	STORE_LISTS = 1 << 0,      /* May be able to list; only trying tells for an HTTP server. */
	STORE_ONE_OBJECT = 1 << 1, /* Named by an object's URL, or a pipe. */
	STORE_PIPE = 1 << 2,       /* Can be read or written only once. */
};

struct store;

/* Neither touches the network or creates anything. A bad location or setting is ERROR_USAGE. */
struct store *store_open(const char *location, const struct store_config *config, struct error *error);
struct store *store_open_object(const char *url, const struct store_config *config, struct error *error);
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

bool store_has(const struct store *store, enum store_feature feature);

/* The location, without credentials or a signed query. */
const char *store_name(const struct store *store);

/* The directory (or, for one object, the file) of a local store, which need not exist; otherwise NULL. */
const char *store_local_path(const struct store *store);

struct store_object {
	char *key;
	uint64_t size;
	int64_t modified; /* Nanoseconds since the epoch. */
};

/*
 * One round trip. Fills in `size` and `modified` where the store tells them, and leaves `key` NULL. What can
 * only be written (a pipe, a URL signed for PUT) is STORE_MISSING.
 */
enum store_result store_stat(struct store *store, const char *key, struct store_object *object,
			     struct cancel *cancel, struct error *error);

/*
 * `store_stat` that also appends the object's last `size` bytes, or all of a shorter one, to `tail`. It
 * appends nothing where they could be had only by downloading all the rest: from a server that ignores
 * ranges.
 */
enum store_result store_stat_tail(struct store *store, const char *key, struct store_object *object,
				  size_t size, struct buffer *tail, struct cancel *cancel,
				  struct error *error);

enum store_result store_remove(struct store *store, const char *key, struct cancel *cancel,
			       struct error *error);

struct store_listing {
	struct store_object *items;
	size_t count;
	size_t capacity;
};

/*
 * Every key that starts with `prefix`, over all pages, in no order, and none from a store nested under this
 * one. STORE_MISSING if the store cannot list.
 */
enum store_result store_list(struct store *store, const char *prefix, struct store_listing *listing,
			     struct cancel *cancel, struct error *error);
void store_listing_free(struct store_listing *listing);

/*
 * Removes the unfinished uploads and temporary files that cachepipe left for keys starting with `prefix`,
 * if older than `before` (since the epoch). Describes each in `swept`; with `dry_run`, only that.
 */
bool store_sweep(struct store *store, const char *prefix, int64_t before, bool dry_run, struct strings *swept,
		 struct cancel *cancel, struct error *error);

/* Or "missing". */
const char *store_libcurl_version(void);
