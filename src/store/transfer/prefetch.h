/* Some ranges of a remote object, fetched ahead of their reader over parallel connections. */
#pragma once

#include "cachepipe/store/transfer/download.h"
#include "store/driver.h"

struct prefetch;

/* `ranges` are not empty, and lie within `version`. They and `operation` must outlive it. */
struct prefetch *prefetch_open(const struct operation *operation, const struct remote_version *version,
			       const struct download_range *ranges, size_t count,
			       const struct store_budget *budget, struct cancel *cancel,
			       const struct ledger *ledger, struct error *error);

/* Reads `size` bytes, or fewer only at the end. */
bool prefetch_read(struct prefetch *prefetch, void *data, size_t size, size_t *got, struct ledger *ledger,
		   struct error *error);

/* NULL is fine. */
void prefetch_close(struct prefetch *prefetch);
