/*
 * Holds bytes until a cache has passed every check: in memory, and beyond its share in the spill directory.
 * All are added before any is read.
 */
#pragma once

#include "cachepipe/pipeline/staging.h"
#include "restore/reading.h"

struct spool {
	struct staging *staging;
	struct ledger ledger; /* The staging's own, since the callers count this time as their sink's. */
};

/* Close it whatever the result. */
bool spool_open(struct spool *spool, struct reading *reading, struct error *error);
void spool_close(struct spool *spool);

/* One thread at a time. */
bool spool_add(struct spool *spool, const void *data, size_t size, struct error *error);
uint64_t spool_size(struct spool *spool);

/* Appends to `bytes` some that were added. */
bool spool_read(struct spool *spool, uint64_t offset, size_t size, struct buffer *bytes, struct error *error);
