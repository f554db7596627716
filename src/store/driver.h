/*
 * What a kind of store must do. Drivers are plain blocking code: each function makes one attempt on the
 * object of `call->operation`, and on failure fills in `call->error` and may advise another in `call->retry`.
 * Keys, retries, buffers and threads are all above them. One that speaks HTTP builds on remote/remote.h.
 */
#pragma once

#include <stdatomic.h>

#include "cachepipe/http/retry.h"
#include "cachepipe/http/transport.h"
#include "cachepipe/store/store.h"
#include "store/call.h"
#include "store/page.h"

_Static_assert(STORE_UNSIZED == TRANSPORT_UNSIZED, "sizes pass between the two unchanged");

/* More capability bits, beside those of `enum store_feature`. */
enum driver_feature {
	DRIVER_FILTERS = 1 << 16,      /* Lists only the names with a given prefix, rather than all. */
	DRIVER_NEEDS_LENGTH = 1 << 17, /* Cannot take an object before its size is known. */
	DRIVER_TAKES_KEYS = 1 << 18, /* An object's name ends in its key as it is, not as naming.h has it. */
	DRIVER_IGNORES_RANGES = 1 << 19, /* Has answered a request for a range with the whole object. */
	DRIVER_SPOILS_CHUNKS = 1 << 20,  /* Has stored an upload without a length wrongly. */
	DRIVER_EXACT_TAGS = 1 << 21,     /* A version's tag changes whenever the bytes do. */
};

/* An open location. It is the first member of each driver's own state, which all threads share. */
struct backend {
	const struct driver *driver;
	struct store_config config;
	bool is_stranger;     /* `config.headers` are meant for another kind of store. */
	atomic_uint features; /* Some features are learnt from the server. */
	char *name; /* The location, until `open` takes the secrets out. That of a local store is its path. */
	struct transport *transport; /* Of a remote store. */
	struct retry_policy policy;
};

/* `feature` is of either enum. */
static inline bool backend_has(const struct backend *backend, unsigned feature)
{
	return backend->features & feature;
}

/* An object that is open on this machine. */
struct local_file {
	int fd;
	struct store_version version; /* STORE_UNSIZED for a stream, which is read in order. */
	char *temporary;              /* Its path while it is written, if it has one. */
	uint64_t written;
};

/* A store on this machine is read and written in place, by the caller's thread. */
struct local_driver {
	enum store_result (*open)(struct call *call, struct local_file *file);
	/* Gets fewer than `size` bytes only at the end. */
	bool (*read)(struct call *call, struct local_file *file, uint64_t offset, void *data, size_t size,
		     size_t *got);
	bool (*create)(struct call *call, struct local_file *file);
	bool (*write)(struct call *call, struct local_file *file, const void *data, size_t size);
	enum store_result (*publish)(struct call *call, struct local_file *file, bool overwrite);
	/* Discards what was not published. */
	void (*close)(struct local_file *file);
};

/* A request for the bytes from `start` up to `end`, or to the end of the object if that comes first. */
struct remote_fetch {
	uint64_t start; /* Moves on as bytes are delivered, so that a second attempt resumes. */
	uint64_t end;
	bool (*deliver)(void *context, const void *data, size_t size, struct error *error);
	void *context;

	/* The first reply sets these. Once it is pinned, any other version is ERROR_REPLACED. */
	bool pinned;
	struct store_version version;
	bool has_ranges; /* The server honours them. */
	bool redirected; /* So the version's tag is another server's. */
};

struct remote_driver {
	enum store_result (*get)(struct call *call, struct remote_fetch *fetch);
	/* NULL where every upload waits for the whole and goes in parts. */
	enum store_result (*put)(struct call *call, const struct transport_source *source, bool overwrite);
	/*
	 * For a server that may accept an upload and keep less: the size that it has now. Any result but
	 * STORE_OK means that it does not say. NULL where the server checks uploads itself.
	 */
	enum store_result (*stored_size)(struct call *call, uint64_t *size);
};

/* An upload in parts. The driver's functions for it may run on several threads, but `begin` runs alone. */
struct multipart {
	uint64_t size; /* Of the whole object, or STORE_UNSIZED. */
	bool overwrite;
	char mark[17]; /* Random letters and digits, to tell this upload from another writer's. */

	/* The driver's own. */
	char *id;      /* Freed for it. Only an upload that has one is aborted. */
	int64_t begun; /* By the store's clock; 0 if it did not say. */
	int variant;
	char generation[17]; /* Where a store keeps several entries for one object. */
};

struct part {
	size_t number; /* From 1. */
	uint64_t offset;
	const struct transport_source *source;

	/* What `complete` needs to know of it, if anything: set by the driver, and freed for it. */
	char *receipt;
};

struct part_limits {
	uint64_t least_size; /* All parts but the last are of one size, which is at least this. */
	uint64_t largest_size;
	size_t count;
};

struct multipart_driver {
	const struct part_limits *limits;
	bool waits_for_whole; /* Nothing is begun until the object is whole, and its size known. */

	/*
	 * May be NULL; see `store_reserve`. The driver keeps the reservation for the object's next `begin`.
	 */
	enum store_result (*reserve)(struct call *call, struct multipart *upload, uint64_t bytes);
	/* May be NULL. STORE_EXISTS, where it waits for the whole, if the key is taken. */
	enum store_result (*begin)(struct call *call, struct multipart *upload);
	/* STORE_MISSING, here and from `complete`, if the store has dropped the upload. */
	enum store_result (*put)(struct call *call, const struct multipart *upload, struct part *part);
	/* There is a receipt for each part, in order. */
	enum store_result (*complete)(struct call *call, const struct multipart *upload,
				      const struct strings *receipts);
	/* May be NULL. */
	enum store_result (*abort)(struct call *call, const struct multipart *upload);
};

/* What a stat asks for and finds. */
struct look {
	size_t tail_size;    /* How many of the object's last bytes are wanted; may be 0. */
	struct buffer *tail; /* The bytes are appended here on success. See `store_stat_tail`. */
	struct store_version version;
};

/* Which leftovers to remove; see `store_sweep`. */
struct sweep {
	const char *prefix;
	int64_t before;
	bool dry_run;
	struct strings *swept;
};

struct driver {
	const char *name;       /* In traces. */
	size_t size;            /* Of its state, which starts zeroed but for the backend. */
	unsigned features;      /* Of both enums. STORE_LISTS and STORE_PARTS follow from the functions. */
	const char *limitation; /* See `store_limitation`. */

	/* Reads the location and its own settings, and touches no network. NULL if there is nothing to do. */
	bool (*open)(struct backend *backend, struct error *error);
	/* This is also called after an `open` that failed. May be NULL. */
	void (*close)(struct backend *backend);

	enum store_result (*stat)(struct call *call, struct look *look);
	/*
	 * If `only` is not NULL, STORE_EXISTS where the store sees another version. NULL with
	 * STORE_IMMUTABLE.
	 */
	enum store_result (*remove)(struct call *call, const struct store_version *only);
	/* STORE_MISSING if the store turns out not to list. NULL if it never does. */
	enum store_result (*list)(struct call *call, const struct page_request *request, struct page *page);
	/* With STORE_MATCHES; see `store_match`. */
	enum store_result (*match)(struct call *call, struct strings *prefixes, char **matched);
	/* Does its own retrying. NULL where nothing can be left behind. */
	bool (*sweep)(struct call *call, const struct sweep *sweep);

	/* A driver has one of the first two. */
	const struct local_driver *local;
	const struct remote_driver *remote;
	const struct multipart_driver *multipart;
};

/* A store of `driver`'s. `features` is 0, or STORE_ONE_OBJECT. */
struct store *driver_open_store(const struct driver *driver, const char *location, unsigned features,
				const struct store_config *config, struct error *error);

/* False, with errno set, if a write that seemed to work has failed since. The file stays open. */
bool driver_flush(const struct local_file *file);

/* False only if something shows that they differ. */
bool driver_same_version(const struct store_version *a, const struct store_version *b);

/* Whether a path in a bucket has an empty, "." or ".." segment, about whose meaning servers disagree. */
bool driver_has_odd_segment(const char *path);
