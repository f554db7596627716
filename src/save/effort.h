/*
 * How hard a save compresses: at one level, or under --level auto as hard as the link leaves time for.
 *
 * The main thread reviews the effort after each frame that it uploads, and moves it along a ladder of levels
 * and frame sizes. It climbs as the upload's backlog grows, or while the ledger blames the network; it goes
 * lowest while the ledger blames zstd. So it settles where the workers just keep the link fed. Workers follow
 * from their next frame on, and each frame stands alone, so no reader needs to know.
 */
#pragma once

#include "cachepipe/archive/frame.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/store/transfer/upload.h"

struct effort {
	/* For any thread to read. */
	const struct job *job;
	_Atomic int level;
	_Atomic bool is_light;
	_Atomic size_t frame_size;

	/* The main thread's. */
	const struct budget *budget;
	size_t rung;
	struct ledger reviewed;         /* The ledger when it last had a say. */
	double tar_bytes, packed_bytes; /* Of the latest frames. */
	size_t largest_packed;
};

/* `budget` must stay in place. */
void effort_init(struct effort *effort, const struct job *job, const struct budget *budget,
		 const struct ledger *ledger);

/* The largest frame that this effort may ever ask for. */
size_t effort_frame_limit(const struct effort *effort);

/* After `frame` has been written to `upload`. Does nothing at a fixed level. */
void effort_review(struct effort *effort, const struct frame *frame, struct upload *upload,
		   const struct ledger *ledger);

/* One worker's. Starts zeroed. */
struct compressor {
	ZSTD_CCtx *context;
	int level;
	enum frame_tuning tuning;
};

/* Packs `data` into `frame`, with the effort of the moment. */
bool effort_pack(const struct effort *effort, struct compressor *compressor, const struct buffer *data,
		 struct frame *frame, const struct cancel *cancel, struct error *error);

void effort_free_compressor(struct compressor *compressor);
