/*
 * Parts of a manifest's packs, fetched from the stores as one stream. A restore reads frames and tables
 * through it, and so does a save, of its parent cache.
 */
#pragma once

#include "cachepipe/job/packs.h"
#include "cachepipe/store/transfer/gather.h"

/* A frame or a table. */
struct pack_part {
	uint32_t pack;
	uint32_t number; /* Of the frame; for a table, of the pack. */
	uint64_t offset, size;
	const uint8_t *digest;
};

struct pack_part pack_part_of_frame(const struct pack_set *set, uint32_t number);
struct pack_part pack_part_of_table(const struct pack_set *set, uint32_t number);

/* Starts zeroed; free `items`. */
struct pack_parts {
	struct pack_part *items;
	size_t count, capacity;
};

bool pack_parts_add(struct pack_parts *parts, struct pack_part part, struct error *error);

/* Set the first group, and zero the rest. What it points to must outlive the stream. */
struct pack_stream {
	const struct agent *agent;
	struct store *holder; /* The store of the manifest. */
	const struct pack_set *set;

	struct pack_stores stores;
	struct gather_object *objects; /* One for each pack. */
	struct gather *gather;
	size_t faulty_pack; /* The pack that was found lost or damaged, which may be that of a later part. */
};

/* Starts fetching these parts, in this order. Close the stream whatever the result. */
bool pack_stream_open(struct pack_stream *stream, const struct pack_part *parts, size_t count,
		      const struct store_budget *budget, struct cancel *cancel, const struct ledger *ledger,
		      struct error *error);

/* Any result but the first ends the stream, and comes with an error. */
enum pack_result {
	PACK_READ,
	PACK_LOST,    /* No store has the pack at its size. */
	PACK_DAMAGED, /* The pack cannot be decrypted. */
	PACK_FAILED,  /* Something else went wrong, which says nothing against any pack. */
};

/*
 * Reads the next part into `bytes`. Those are not checked yet, so that threads which take turns to read can
 * check side by side, by `pack_unpack_frame` or `pack_decode_table`.
 */
enum pack_result pack_stream_read(struct pack_stream *stream, const struct pack_part *part,
				  struct buffer *bytes, struct ledger *ledger, struct error *error);

/* The stream may then be opened again. One that was never opened is fine. */
void pack_stream_close(struct pack_stream *stream);
