/* The ways in which an upload reaches its store. upload.c chooses one. */
#pragma once

#include "cachepipe/pipeline/staging.h"
#include "cachepipe/store/transfer/upload.h"
#include "store/driver.h"
#include "store/transfer/gauge.h"

/* The first member of each sender's own state. */
struct upload {
	const struct sender *sender;
	struct operation operation;
	struct store_budget budget;
	bool overwrite;
	struct encryptor *encryptor; /* NULL in the clear. Senders see only what comes out of it. */
	uint64_t size;               /* Before the write in progress. */
	uint64_t capacity;
	struct gauge gauge;
	size_t memory;        /* The most that its buffers have held. */
	struct cancel cancel; /* A child of the job's, also raised on closing. */
	struct error outcome; /* ERROR_NONE once committed. */
};

struct sender {
	size_t size; /* Of its state, which starts zeroed. */
	bool (*open)(struct upload *upload, uint64_t size_bound, struct error *error);
	bool (*write)(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
		      struct error *error);
	enum store_result (*commit)(struct upload *upload, struct ledger *ledger, struct error *error);
	/* Also after an `open` that failed. `cancel` has been raised. */
	void (*close)(struct upload *upload);
};

extern const struct sender sender_local;  /* Straight into a file or a pipe. */
extern const struct sender sender_stream; /* As one request. */
extern const struct sender sender_parts;  /* In parts, over parallel connections. */
extern const struct sender sender_whole;  /* The same, but only once the object is whole. */

struct call sender_call(struct upload *upload, struct error *error);

/* A staging buffer as the body of a request. */
struct sender_body {
	struct transport_source source;
	struct staging *staging;
	struct ledger *ledger;
	struct gauge *gauge; /* Of a part; else NULL. */
	struct gauge_lap lap;
};

/* For one that is sealed. `body` must stay in place. */
void sender_body_init(struct sender_body *body, struct staging *staging, struct ledger *ledger);

/* Sends a sealed staging buffer as the whole object, on the caller's thread. */
enum store_result sender_put(struct upload *upload, struct staging *staging, struct ledger *ledger,
			     struct error *error);

/* After a PUT was refused because the key is taken: whether an earlier attempt of `call` is what took it. */
bool sender_took_key(const struct call *call, uint64_t size);

/*
 * After a PUT that was accepted: whether the store says that it has `*stored` bytes, and that is not `size`.
 */
bool sender_kept_other_size(const struct call *call, uint64_t size, uint64_t *stored);

/* Removes what the store has kept of an upload, if it allows that. */
void sender_remove(const struct call *call);

/* The size of parts within the driver's limits that can hold `size_bound`; or 0, with an error. */
size_t sender_part_size(const struct upload *upload, uint64_t size_bound, struct error *error);

/* Gives `multipart` its mark, and lets the driver begin it. */
enum store_result sender_begin(struct upload *upload, struct multipart *multipart, struct error *error);

/* Has the store drop an upload in parts that will not be completed, even after cancellation. */
void sender_abort(struct upload *upload, const struct multipart *multipart);

/* A connection has failed for good: stops the job, unless the upload is being closed anyway. */
void sender_fail(struct upload *upload, const struct error *error);
