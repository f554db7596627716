/*
 * A manifest keeps its entries in columns, each compressed on its own, since like values compress best
 * together. This is what its writer and its cursor agree on, and how one column is read.
 */
#pragma once

#include <zstd.h>

#include "cachepipe/archive/wire.h"

/* In the order in which they are stored. */
enum column {
	COLUMN_KINDS,
	COLUMN_NAME_SHARED, /* How many bytes a name shares with the one before, */
	COLUMN_NAME_REST,   /* and what follows them. */
	COLUMN_MODES,
	COLUMN_OWNERS,
	COLUMN_SECONDS,
	COLUMN_NANOSECONDS,
	COLUMN_SYMLINKS,
	COLUMN_HARDLINKS,
	COLUMN_SIZES,
	COLUMN_EXTENTS,
	COLUMN_RUN_FRAMES,
	COLUMN_RUN_OFFSETS,
	COLUMN_RUN_SIZES,
	COLUMN_COUNT,
};

/* In COLUMN_KINDS, beside the values of `enum entry_kind`. */
#define KIND_FILE_WITH_HOLES 4

/* In COLUMN_RUN_OFFSETS. Nearly every run starts at one of the first two places. */
enum {
	OFFSET_AT_FRONTIER,    /* As far into its frame as any earlier run reached. */
	OFFSET_AFTER_PREVIOUS, /* At the offset where the run before ended. */
	OFFSET_GIVEN,          /* This, plus the offset. */
};

/* In COLUMN_RUN_SIZES: all that is left of the file's data. */
#define SIZE_THE_REST 0

/* Maps a difference, modulo 2^64, to a number that is small if the difference is: 0, -1, 1, -2 and so on. */
static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}

/* The window is small so that a reader needs little memory for all the columns at once. */
#define COLUMN_WINDOW_LOG 21

/* Decompresses a column as it is read. It starts zeroed. After a failure it gives only zeros. */
struct column_reader {
	ZSTD_DCtx *decompressor;
	ZSTD_inBuffer packed;
	bool ended, malformed, out_of_memory;
	size_t at, end;
	uint8_t bytes[16 * KIB];
};

void column_open(struct column_reader *column, const uint8_t *packed, size_t size);
void column_close(struct column_reader *column);

/* Reads a varint. The column is malformed if the number passes `limit`. */
uint64_t column_number(struct column_reader *column, uint64_t limit);

/* Reads a string. The column is malformed unless the string and its NUL fit in `size` bytes. */
void column_string(struct column_reader *column, char *text, size_t size);

/* Marks the column as malformed unless all of it has been read. */
void column_expect_end(struct column_reader *column);
