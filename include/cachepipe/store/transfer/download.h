/*
 * Reading one version of one object. If the object is replaced meanwhile, reads fail with ERROR_REPLACED.
 * In an encrypted store, bytes, offsets and sizes are those of what the object decrypts to.
 *
 * Each call charges its own time to the caller's ledger as network time, and one that had to wait for bytes
 * adopts the ledger that came with them.
 */
#pragma once

#include "cachepipe/measure/ledger.h"
#include "cachepipe/store/store.h"

#define DOWNLOAD_END UINT64_MAX
#define DOWNLOAD_HEAD_SIZE ((size_t)4096)

struct download;

/* One round trip, which finds the object and brings its first bytes. */
enum store_result download_open(struct store *store, const char *key, struct download **opened,
				struct cancel *cancel, struct ledger *ledger, struct error *error);

/* After its readers. NULL is fine. */
void download_close(struct download *download);

/*
 * Fails if the object is not encrypted as its store is: for one of its identities, or not at all. Opening
 * does not, so that a search can go on past such an object. The head is then no archive's, and readers fail.
 */
bool download_check(const struct download *download, struct error *error);

/* The first bytes: at least DOWNLOAD_HEAD_SIZE of them, or all. Readers get these without a new request. */
const uint8_t *download_head(const struct download *download, size_t *size);

/* DOWNLOAD_END if it is not known, which it always is where the download can seek. */
uint64_t download_size(const struct download *download);

/* False for a pipe, and for a server that ignores ranges. */
bool download_can_seek(const struct download *download);

/* For `store_remove_version`. */
const struct store_version *download_version(const struct download *download);

/*
 * Whether what has been read could be pieces of two versions without that having been noticed: nginx's ETag,
 * for one, survives an overwrite of the same size in the same second. Damage is then worth one more download.
 */
bool download_may_be_mixed(const struct download *download);

struct download_range {
	uint64_t start;
	uint64_t end; /* Clamped to the size, so DOWNLOAD_END is the rest. */
};

/* Some ranges of a download as one stream, fetched ahead of the caller over parallel connections. */
struct download_reader;

/*
 * `ranges` ascend, and are copied. Several readers may run at once, each within its own budget; but where
 * the download cannot seek they come one after another, each starting where the last ended.
 * The connections start from a copy of `ledger`.
 */
struct download_reader *download_reader_open(struct download *download, const struct download_range *ranges,
					     size_t count, const struct store_budget *budget,
					     struct cancel *cancel, const struct ledger *ledger,
					     struct error *error);

/* Reads `size` bytes, or fewer only at the end of the stream. Any thread may call it, one at a time. */
bool download_read(struct download_reader *reader, void *data, size_t size, size_t *got,
		   struct ledger *ledger, struct error *error);

/* Stops whatever is in flight. NULL is fine. */
void download_reader_close(struct download_reader *reader);

/* Appends one short range to `bytes`, over one connection; less if the object ends before it does. */
bool download_append(struct download *download, struct download_range range, struct buffer *bytes,
		     struct cancel *cancel, struct ledger *ledger, struct error *error);
