/*
 * Reading ranges of many objects as one stream, ahead of the caller and within one budget. The objects never
 * change, and their sizes are known, so no round trip is spent on finding one.
 *
 * Time is charged to ledgers, and encrypted objects are decrypted, as in download.h.
 */
#pragma once

#include "cachepipe/measure/ledger.h"
#include "cachepipe/store/store.h"

struct gather_object {
	const char *key;
	uint64_t size;
};

struct gather_range {
	size_t object;
	uint64_t start, end; /* Within the object. */
};

/* The stores and the objects must outlive the gather. Either all the stores are encrypted, or none is. */
struct gather_plan {
	struct store *const *stores; /* An object is read from the first that has it, at its size. */
	size_t store_count;
	const struct gather_object *objects;
	size_t object_count;
	const struct gather_range *ranges; /* In any order. Neighbours that touch are fetched together. */
	size_t range_count;
};

struct gather;

/* The connections start from a copy of `ledger`. */
struct gather *gather_open(const struct gather_plan *plan, const struct store_budget *budget,
			   struct cancel *cancel, const struct ledger *ledger, struct error *error);

/*
 * Reads `size` bytes, or fewer only at the end of the stream. Any thread may call it, one at a time.
 * STORE_MISSING, with an error of the kind ERROR_CORRUPT that names it, if some object is in none of the
 * stores, which may be found out before the stream has reached it; or if it cannot be decrypted.
 */
enum store_result gather_read(struct gather *gather, void *data, size_t size, size_t *got,
			      struct ledger *ledger, struct error *error);

/* After STORE_MISSING: the index of the object, and whether it is there but cannot be decrypted. */
size_t gather_missing(const struct gather *gather);
bool gather_met_damage(const struct gather *gather);

/* Stops whatever is in flight. NULL is fine. */
void gather_close(struct gather *gather);
