/* One worker's part of a restore: from a frame of ours to the entries in it, each checked and written. */
#pragma once

#include "cachepipe/fs/write/reuse.h"
#include "cachepipe/pipeline/split.h"
#include "restore/reading.h"

/* Set the first three, and zero the rest. */
struct unpacker {
	struct unpack *unpack;
	struct split_range entries; /* Those that are this worker's to write; a frame may hold others. */
	const struct cancel *cancel;

	ZSTD_DCtx *decompressor;
	struct buffer tar;
	struct cursor cursor;
	struct reuse reuse;
	struct unpack_tally tally;
};

bool unpacker_unpack(struct unpacker *unpacker, const struct frame *frame, struct ledger *ledger,
		     struct error *error);
void unpacker_close(struct unpacker *unpacker);
