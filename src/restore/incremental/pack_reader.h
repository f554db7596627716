/*
 * Brings parts of a manifest's packs to the workers of one worker group. A part comes from the local cache if
 * that has it; else from the store that held the manifest; else from the agent's other stores.
 */
#pragma once

#include "cachepipe/job/pack_stream.h"
#include "restore/source/worker_group.h"

/* What one worker has taken. Starts zeroed; free `bytes`. */
struct fetched_part {
	const struct pack_part *part; /* NULL when there are no more. */
	struct buffer bytes;          /* Not checked yet. */
	bool is_local;                /* It came from the local cache. */
};

struct pack_reader;

/* Starts fetching. `parts` must outlive the pack reader. */
struct pack_reader *pack_reader_open(const struct worker_group *group, const struct pack_parts *parts,
				     struct error *error);

/* NULL is fine. */
void pack_reader_close(struct pack_reader *reader);

/* The next part, for any worker. A pack that is missing or cut is ERROR_UNUSABLE. */
bool pack_reader_take(struct pack_reader *reader, struct fetched_part *fetched, struct ledger *ledger,
		      struct error *error);

/*
 * Check a fetched part against the manifest's digest and decode it. Damage is ERROR_UNUSABLE, and is noted
 * for the next save.
 */
bool pack_reader_unpack_frame(struct pack_reader *reader, const struct fetched_part *fetched,
			      ZSTD_DCtx *decompressor, struct buffer *data, struct ledger *ledger,
			      struct error *error);
bool pack_reader_decode_table(struct pack_reader *reader, const struct fetched_part *fetched,
			      struct chunks *table, struct ledger *ledger, struct error *error);
