/* Ranges of one object or of many, fetched ahead of their reader over parallel connections. */
#pragma once

#include "cachepipe/measure/ledger.h"
#include "store/driver.h"

struct prefetch_range {
	size_t object; /* Means something only to `get`. */
	uint64_t start, end;
};

struct prefetch_plan {
	/* At least one, and none empty. They must outlive the prefetch. */
	const struct prefetch_range *ranges;
	size_t count;

	/* One request at a time for each range, since the server would send what precedes it too. */
	bool is_serial;

	/*
	 * One attempt at a piece, on a connection's thread. It sets the call's operation and pins the fetch,
	 * if the operation is NULL. Any result but STORE_OK must fill in the error.
	 */
	enum store_result (*get)(void *context, size_t object, struct call *call, struct remote_fetch *fetch);
	void *context;
};

struct prefetch;

struct prefetch *prefetch_open(const struct prefetch_plan *plan, const struct store_budget *budget,
			       struct cancel *cancel, const struct ledger *ledger, struct error *error);

/* Reads `size` bytes, or fewer only at the end. */
bool prefetch_read(struct prefetch *prefetch, void *data, size_t size, size_t *got, struct ledger *ledger,
		   struct error *error);

/* NULL is fine. */
void prefetch_close(struct prefetch *prefetch);
