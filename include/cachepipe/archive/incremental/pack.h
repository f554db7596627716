/*
 * A pack holds the bytes of files for incremental caches, which share it. It never changes.
 *
 *	frame frame frame ... table
 *
 * A frame is a few MiB of chunks, joined and compressed. The table has the size and the SHA-256 of each
 * chunk. Nothing in a pack is believed for its own sake: a manifest has a digest of every part.
 */
#pragma once

#include <zstd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/digest.h"

/* A pack's name is random, and in lower-case hexadecimal. */
#define PACK_NAME_LENGTH 32

/* The most packs that one manifest may name. cachepipe itself keeps to a few dozen. */
#define PACK_LIMIT 1024

struct pack {
	char name[PACK_NAME_LENGTH + 1];
	uint64_t size;
	int64_t created; /* Seconds since the epoch, by the clock of the agent that saved it. */

	uint32_t first_frame, frame_count; /* Among the frames of its `pack_set`. */
	uint64_t table_offset;             /* The table goes from here to the end. */
	uint8_t table_digest[DIGEST_SIZE];
};

struct pack_frame {
	uint32_t pack;
	uint64_t offset; /* Where it starts in the pack. */
	uint32_t packed_size;
	uint32_t size; /* The size of all its chunks, which is at most the header's frame size. */
	uint32_t chunk_count;
	uint8_t digest[DIGEST_SIZE]; /* The digest of the frame as it is stored. */
	bool is_used;                /* A file of the manifest has bytes in it. */
	bool is_retired;             /* While saving: the new manifest may not refer to this frame. */
};

/* Some packs, and all their frames, pack by pack and in the order of their offsets. Starts zeroed. */
struct pack_set {
	struct {
		struct pack *items;
		size_t count, capacity;
	} packs;
	struct {
		struct pack_frame *items;
		size_t count, capacity;
	} frames;
};

/* Whether any frame of the pack is used. */
bool pack_is_used(const struct pack_set *set, const struct pack *pack);

void pack_set_free(struct pack_set *set);

/* Consecutive whole chunks of one frame. The data of a file is a list of runs. */
struct run {
	uint32_t frame;  /* Its number in the `pack_set`. */
	uint32_t offset; /* In the frame, decompressed. */
	uint32_t size;
};

/* A list of runs starts zeroed, and its owner frees `items`. */
struct runs {
	struct run *items;
	size_t count, capacity;
};

/* Appends a run, or lengthens the last if this one continues it. Returns false if memory is short. */
bool runs_add(struct runs *runs, struct run run);

/* Checks the `packed_size` bytes of a frame against its digest. A mismatch is ERROR_CORRUPT. */
bool pack_check_frame(const struct pack_set *set, uint32_t number, const uint8_t *packed,
		      struct error *error);

/* The same, and then decompresses them into `data`. */
bool pack_unpack_frame(const struct pack_set *set, uint32_t frame, const uint8_t *packed,
		       ZSTD_DCtx *decompressor, struct buffer *data, struct error *error);

struct chunk {
	uint8_t digest[DIGEST_SIZE];
	uint32_t frame, offset, size;
	bool is_dense; /* It looks as if it does not compress; see chunker.h. */
	bool is_used;  /* Only while saving: a file of the tree has these bytes. */
};

/* The table of one pack, in the order of frames and offsets. Starts zeroed; free `items`. */
struct chunks {
	struct chunk *items;
	size_t count, capacity;
};

/* Appends the table for these chunks. */
bool pack_encode_table(const struct chunk *chunks, size_t count, struct buffer *out, struct error *error);

/* Checks the bytes of a pack's table against its digest, and appends its chunks. */
bool pack_decode_table(const struct pack_set *set, uint32_t pack, const struct buffer *table,
		       struct chunks *chunks, struct error *error);

/*
 * Finds the `*count` chunks that make up a run in its pack's table, and returns the first. Returns NULL if
 * the run does not start and end where chunks do. To tell whether a file has a run's bytes, hash it at these
 * chunks' sizes.
 */
const struct chunk *pack_chunks_of(const struct chunks *table, const struct run *run, size_t *count);
