/*
 * Cuts data into chunks of about 64 KiB at places that its content chooses, so that an insertion changes only
 * the chunks around it.
 *
 * A *mark* is a place where a rolling hash of the 64 bytes before it is very small. A chunk ends at the first
 * mark that leaves it CHUNK_LEAST bytes, or else at CHUNK_MOST. Readers know nothing of this; but saves share
 * bytes only while they cut alike.
 */
#pragma once

#include "cachepipe/base/buffer.h"

#define CHUNK_LEAST (16 * KIB)
#define CHUNK_MOST (256 * KIB)

/* A file of up to this size is one chunk. */
#define CHUNK_WHOLE_FILE (64 * KIB)

/* Returns the size of the chunk that starts `data`. */
size_t chunker_cut(const uint8_t *data, size_t size);

/* How far `chunker_seam` looks. */
#define CHUNKER_SEAM_REACH (512 * KIB)

/*
 * Finds a *seam*: the first place in `data` where a chunk ends whatever came before `data`, which is a mark
 * with no other mark close before it. Returns 0 if there is none within reach. Workers divide a large file at
 * its seams, and so cut it just as a single worker would.
 */
size_t chunker_seam(const uint8_t *data, size_t size);

/*
 * Guesses from a small sample whether a chunk is compressed or random already. It tells a later save how much
 * of a frame that chunk takes up.
 */
bool chunker_is_dense(const uint8_t *data, size_t size);
