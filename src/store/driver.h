/*
 * What a kind of store must do. Drivers are plain blocking code: each function makes one attempt on the
 * object of `call->operation`, and on failure fills in `call->error` and advises whether to try again. Keys,
 * retries, buffers and threads are all above them.
 */
#pragma once

#include <stdatomic.h>

#include "cachepipe/http/reply.h"
#include "cachepipe/http/transport.h"
#include "cachepipe/store/store.h"
#include "store/call.h"

/* More capability bits, beside those of `enum store_feature`. */
enum driver_feature {
	DRIVER_FILTERS = 1 << 8,      /* Lists only the names with a given prefix, rather than all. */
	DRIVER_NEEDS_LENGTH = 1 << 9, /* Cannot take an object before its size is known. */
};

/* The first member of each driver's own state. */
struct store {
	const struct driver *driver;
	const struct store_config *config;
	atomic_uint features; /* Some are learnt from the server. */
	char *name;
	char *path;                  /* Of a local store. */
	struct transport *transport; /* Of a remote one. */
	struct store *packs, *marks;
	struct store *whole; /* If this is the packs or the marks of another. */
	const char *directory;
};

/* An object that is open on this machine. */
struct local_file {
	int fd;
	uint64_t size;   /* TRANSPORT_UNSIZED for a stream, which is read in order. */
	char *temporary; /* Its path while it is written, if it has one. */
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

/* What tells one version of a remote object from the next. */
struct remote_version {
	uint64_t size; /* TRANSPORT_UNSIZED if the server does not say. */
	char etag[160];
	int64_t modified;
	bool ranges;     /* The server honours them. */
	bool redirected; /* So the ETag is another server's. */
};

/* A request for the bytes from `start` up to `end`, or to the end of the object if that comes first. */
struct remote_fetch {
	uint64_t start; /* Moves on as bytes are delivered, so that a second attempt resumes. */
	uint64_t end;
	size_t suffix; /* If not 0, so many last bytes instead; the first reply sets `start` and `end`. */
	bool pinned;   /* Any version but `version` is ERROR_CHANGED. Set by the first reply. */
	struct remote_version version;
	bool (*deliver)(void *context, const void *data, size_t size, struct error *error);
	void *context;
};

struct remote_driver {
	enum store_result (*get)(struct call *call, struct remote_fetch *fetch);
	enum store_result (*put)(struct call *call, const struct transport_source *source, bool overwrite);
};

/* An upload in parts. */
struct multipart {
	char *id;
	int64_t begun; /* By the store's clock; 0 if it did not say. */
	char mark[17]; /* Stored with the object, to know it by if the last reply is lost. */
};

struct multipart_driver {
	bool (*begin)(struct call *call, struct multipart *upload);
	/* Parts count from 1. STORE_MISSING, here and from `complete`, if the upload was dropped. */
	enum store_result (*put)(struct call *call, const struct multipart *upload, size_t number,
				 uint64_t offset, const struct transport_source *source, char **etag);
	enum store_result (*complete)(struct call *call, const struct multipart *upload,
				      const struct strings *etags, bool overwrite);
	bool (*abort)(struct call *call, const struct multipart *upload);
};

/* Which leftovers to remove; see `store_sweep`. */
struct sweep {
	const char *prefix;
	int64_t before;
	bool dry_run;
	struct strings *swept;
};

struct driver {
	const char *backend;
	enum store_result (*stat)(struct call *call, struct store_object *object);
	enum store_result (*remove)(struct call *call);
	/*
	 * One page of `directory`, which is empty or ends in a slash, with names relative to it. `token` is
	 * the last page's `next`, or NULL. STORE_MISSING if the store cannot list.
	 */
	enum store_result (*list)(struct call *call, const char *directory, const char *prefix,
				  const char *token, struct reply_page *page);
	/* Does its own retrying. NULL where nothing can be left behind. */
	bool (*sweep)(struct call *call, const struct sweep *sweep);
	/* Releases the driver's own state, if it has any. */
	void (*close)(struct store *store);

	/* A driver has one of the first two. */
	const struct local_driver *local;
	const struct remote_driver *remote;
	const struct multipart_driver *multipart;
};

/* A zeroed store of `size` bytes, which takes `name` over. That may be NULL for lack of memory. */
struct store *driver_new_store(const struct driver *driver, size_t size, char *name, unsigned features,
			       const struct store_config *config, struct error *error);

static inline bool driver_has(const struct store *store, enum driver_feature feature)
{
	return store->features & feature;
}

/* False, with errno set, if a write that seemed to work has failed since. The file stays open. */
bool driver_flush(const struct local_file *file);

/* `usual`, unless a test has scaled it down with the variable CACHEPIPE_TEST_`name`. */
size_t driver_limit(const char *name, size_t usual);

/* The drivers. `features` is STORE_LISTS for a store of many objects, or else STORE_ONE_OBJECT. */
struct store *directory_new_store(const char *location, unsigned features, const struct store_config *config,
				  struct error *error);
struct store *pipe_new_store(const struct store_config *config, struct error *error);
struct store *http_new_store(const char *location, unsigned features, const struct store_config *config,
			     struct error *error);
struct store *s3_new_store(const char *location, unsigned features, const struct store_config *config,
			   struct error *error);
