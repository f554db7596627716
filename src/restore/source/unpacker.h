/* One worker's part in reading a plain archive: it checks a frame, and hands its entries to the sink. */
#pragma once

#include "cachepipe/pipeline/split.h"
#include "restore/sink/sink.h"

/* Set the first three, and zero the rest. */
struct unpacker {
	struct sink *sink;
	struct split_range entries; /* Those that are this worker's to deliver; a frame may hold others. */
	const struct cancel *cancel;

	ZSTD_DCtx *decompressor;
	struct buffer tar;
	struct sink_worker worker;
};

bool unpacker_unpack(struct unpacker *unpacker, const struct frame *frame, struct ledger *ledger,
		     struct error *error);
void unpacker_close(struct unpacker *unpacker);
