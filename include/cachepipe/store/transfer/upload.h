/*
 * Writing one object while it is still being made. It becomes visible on commit, whole, or never.
 *
 * One thread calls these. Each call charges its own time to the caller's ledger as network time, and one
 * that had to wait for a connection adopts that connection's ledger.
 */
#pragma once

#include "cachepipe/measure/ledger.h"
#include "cachepipe/store/store.h"

struct upload;

/*
 * `size_bound` is a size that the object will not pass, or 0 if none is known; parts are sized to hold it.
 * A connection that fails for good raises `cancel`, so that the packing stops at once.
 */
struct upload *upload_open(struct store *store, const char *key, bool overwrite, uint64_t size_bound,
			   const struct store_budget *budget, struct cancel *cancel, struct error *error);

/* The largest object that this upload can become; UINT64_MAX if the store sets no bound. */
uint64_t upload_capacity(const struct upload *upload);

/*
 * The time that the link will need for what waits for it; 0 where that is not known. The link's speed is
 * learnt from one call to the next, so call this often.
 */
int64_t upload_backlog(struct upload *upload);

/* How much of its budget of memory it has come to use. */
size_t upload_memory(const struct upload *upload);

/* Copies the bytes, waiting for room if the link is behind. */
bool upload_write(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
		  struct error *error);

/* STORE_EXISTS if another writer got there first; with `overwrite`, only if a later one displaced this. */
enum store_result upload_commit(struct upload *upload, struct ledger *ledger, struct error *error);

/* Abandons an upload that was not committed, in the store too, and even after cancellation. NULL is fine. */
void upload_close(struct upload *upload);
