/*
 * The one reader of stored bytes: ranges of any number of objects, as one stream. It reads in place what is
 * at hand, has a prefetch get the rest, and decrypts. download.c and gather.c say where the bytes are.
 */
#pragma once

#include "store/transfer/encryption.h"

struct range_plan {
	const struct prefetch_range *ranges; /* Copied. None is empty. */
	size_t count;

	/*
	 * The bytes before this offset are at hand, and the caller's thread reads them with `read_in_place`.
	 * Unless it is 0 or past all the ranges, those must be of one object, and ascend.
	 */
	uint64_t in_place_end;

	/* Gets some bytes, and none only if the object ends at `offset`. The call has no operation yet. */
	bool (*read_in_place)(void *context, size_t object, struct call *call, uint64_t offset, void *data,
			      size_t size, size_t *got);

	/* For the other bytes, as in `struct prefetch_plan`. */
	bool is_serial;
	enum store_result (*get)(void *context, size_t object, struct call *call, struct remote_fetch *fetch);
	void *context;

	/*
	 * NULL for objects in the clear. Otherwise `ranges` are plain, and all else here is of stored bytes.
	 */
	const struct decryption *decryption;
};

struct range_reader;

/* The connections start from a copy of `ledger`. */
struct range_reader *range_reader_open(const struct range_plan *plan, const struct store_budget *budget,
				       struct cancel *cancel, const struct ledger *ledger,
				       struct error *error);

/* Reads `size` bytes, or fewer only at the end of the stream. Any thread may call it, one at a time. */
bool range_reader_read(struct range_reader *reader, void *data, size_t size, size_t *got,
		       struct ledger *ledger, struct error *error);

/* After a failed read: whether that was because an object could not be decrypted, and which. */
bool range_reader_met_damage(const struct range_reader *reader, size_t *object);

/* Stops whatever is in flight. NULL is fine. */
void range_reader_close(struct range_reader *reader);
