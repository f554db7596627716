#include "archive/incremental/columns.h"

#include <zstd_errors.h>

void column_open(struct column_reader *column, const uint8_t *packed, size_t size)
{
	column->packed = (ZSTD_inBuffer){ .src = packed, .size = size };
	column->decompressor = ZSTD_createDCtx();
	column->out_of_memory = !column->decompressor ||
				ZSTD_isError(ZSTD_DCtx_setParameter(column->decompressor, ZSTD_d_windowLogMax,
								    COLUMN_WINDOW_LOG));
}

void column_close(struct column_reader *column)
{
	ZSTD_freeDCtx(column->decompressor);
}

/* False at the end of the column, or on failure. */
static bool refill(struct column_reader *column)
{
	ZSTD_outBuffer out = { .dst = column->bytes, .size = sizeof(column->bytes) };

	if (column->ended || column->malformed || column->out_of_memory)
		return false;

	/*
	 * With all its input at hand, zstd stops only when the output is full, or the frame or the input
	 * ends.
	 */
	size_t result = ZSTD_decompressStream(column->decompressor, &out, &column->packed);

	if (ZSTD_isError(result)) {
		column->out_of_memory = ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation;
		column->malformed = true;
		return false;
	}
	column->ended = result == 0;
	column->at = 0;
	column->end = out.pos;
	return out.pos > 0;
}

static uint8_t next_byte(struct column_reader *column)
{
	if (column->at < column->end || refill(column))
		return column->bytes[column->at++];
	column->malformed = true;
	return 0;
}

uint64_t column_number(struct column_reader *column, uint64_t limit)
{
	struct varint varint = { 0 };

	while (varint_add(&varint, next_byte(column)))
		;
	if (varint.overflowed || varint.value > limit)
		column->malformed = true;
	return column->malformed ? 0 : varint.value;
}

void column_string(struct column_reader *column, char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		text[i] = (char)next_byte(column);
		if (text[i] == '\0')
			return;
	}
	text[0] = '\0';
	column->malformed = true;
}

void column_expect_end(struct column_reader *column)
{
	bool has_more = column->at < column->end || refill(column);

	if (has_more || !column->ended || column->packed.pos < column->packed.size)
		column->malformed = true;
}
