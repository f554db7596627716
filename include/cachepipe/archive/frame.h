/*
 * A frame is the unit of work: a run of tar, compressed on its own, with a descriptor that tells a worker
 * all that it must know about the frames before.
 */
#pragma once

#include <zstd.h>

#include "cachepipe/archive/section.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/entry.h"

#define FRAME_SIZE_LIMIT (128 * MIB)

/* A frame may pass its size by this much, for the map of a sparse file or for files that have grown. */
#define FRAME_SLACK (2 * MIB)

/* The most runs of data that one file's map holds. */
#define FRAME_EXTENT_LIMIT 32768

enum frame_kind {
	FRAME_ENTRIES,     /* Whole entries. */
	FRAME_FIRST_PIECE, /* The tar header of one large or sparse file, and the first of its data. */
	FRAME_NEXT_PIECE,  /* More of that data. */
	FRAME_END,         /* tar's end marker. */
};

/* Where the bytes of a piece belong. "Data" is what tar stores of a file: its bytes without its holes. */
struct frame_piece {
	uint64_t file_size;
	uint64_t data_total;
	uint64_t data_before;   /* How much data came in earlier pieces. */
	uint32_t data_start;    /* Where the data starts in this frame's tar. */
	struct extents extents; /* The places in the file of this piece's data. */
};

/* A frame starts zeroed, and can be reused. */
struct frame {
	uint64_t sequence;
	enum frame_kind kind;
	uint64_t first_entry; /* How many entries began in earlier frames. */
	uint32_t entries;     /* How many begin in this one. */
	uint64_t content_bytes;
	uint32_t tar_size;
	uint32_t packed_size;
	uint8_t digest[DIGEST_SIZE]; /* The digest of `packed`. */
	struct buffer first_name, last_name;
	struct frame_piece piece;

	struct buffer descriptor; /* All the above as a section. */
	struct buffer packed;
};

void frame_free(struct frame *frame);

uint64_t frame_piece_size(const struct frame *frame);

/* These turn the fields into `descriptor`, and back. Decoding checks all that one descriptor can show. */
bool frame_encode(struct frame *frame, struct error *error);
bool frame_decode(struct frame *frame, uint32_t frame_size, struct error *error);

/* How a compressor departs from what zstd does at its level. */
enum frame_tuning {
	FRAME_USUAL,
	FRAME_FAR,          /* It looks for matches across the whole of a large frame. */
	FRAME_LIGHT,        /* For the default level: it takes a sixth less time, for 1% or 2% in size. */
	FRAME_REPEATS_ONLY, /* Whatever the level, it finds long repeats and nothing else, in half the time.
			     */
};

/* Makes a compressor for one worker. With `far`, it looks for matches across the whole of a large frame. */
ZSTD_CCtx *frame_compressor(int level, enum frame_tuning tuning, struct error *error);

/* Whether a sample of the data has all bytes about equally often, so that only repeats can shrink it. */
bool frame_looks_random(const struct buffer *data);

/* Whether a frame may take longer to compress than a signal can wait. */
bool frame_is_slow(int level);

/*
 * Packing compresses `tar` into `packed`, and sets the digest and the two sizes. Unpacking reverses that, and
 * checks all three. Given a `cancel`, packing looks at it between slices, which costs a copy of `tar`.
 */
bool frame_pack(struct frame *frame, ZSTD_CCtx *compressor, const struct buffer *tar,
		const struct cancel *cancel, struct error *error);
bool frame_unpack(const struct frame *frame, ZSTD_DCtx *decompressor, struct buffer *tar,
		  struct error *error);
