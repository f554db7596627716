/*
 * Writing and reading little-endian numbers and counted strings. A failure is remembered, so the caller
 * checks only once, after the last call.
 */
#pragma once

#include "cachepipe/base/buffer.h"

/* A varint has seven bits in a byte, the lowest first, and the top bit set in each byte but its last. */
#define VARINT_MORE 0x80U

/* A varint that is being read. It starts zeroed. */
struct varint {
	uint64_t value;
	unsigned shift;
	bool overflowed;
};

/* Adds a varint's next byte, and returns whether another must follow. */
static inline bool varint_add(struct varint *varint, uint8_t byte)
{
	varint->overflowed = varint->shift == 63 && byte > 1;
	varint->value |= (uint64_t)(byte & ~VARINT_MORE) << varint->shift;
	varint->shift += 7;
	return (byte & VARINT_MORE) && !varint->overflowed;
}

struct wire_out {
	struct buffer *buffer;
	bool failed; /* Memory ran out. */
};

void wire_put_u32(struct wire_out *out, uint32_t value);
void wire_put_u64(struct wire_out *out, uint64_t value);
void wire_put_varint(struct wire_out *out, uint64_t value);
void wire_put_bytes(struct wire_out *out, const void *bytes, size_t size);
void wire_put_string(struct wire_out *out, const char *text);
void wire_put_strings(struct wire_out *out, const struct strings *strings);

struct wire_in {
	const uint8_t *at;
	size_t left;
	bool malformed;
	bool out_of_memory;
};

/* After a failure these give zeros and empty strings. */
uint32_t wire_get_u32(struct wire_in *in);
uint64_t wire_get_u64(struct wire_in *in);
uint64_t wire_get_varint(struct wire_in *in);
void wire_get_bytes(struct wire_in *in, void *bytes, size_t size);

/* Returns the next `size` bytes where they lie in the input, or NULL if it has fewer. */
const uint8_t *wire_get_span(struct wire_in *in, size_t size);

/* Whether the input goes on with this string, which is then taken. It marks a field that may be absent. */
bool wire_take_label(struct wire_in *in, const char *label);

/* Returns a string that points into the input. */
const char *wire_get_string(struct wire_in *in);
void wire_get_strings(struct wire_in *in, struct strings *strings);

/* Reads a count of items. It is malformed unless the input has `item_size` bytes left for each. */
size_t wire_get_count(struct wire_in *in, size_t item_size);

/* Fails if any read has failed. The error then says that `what` is malformed. */
bool wire_check(const struct wire_in *in, const char *what, struct error *error);

#define fail_damaged(error, ...) fail(error, ERROR_CORRUPT, "the archive is damaged: " __VA_ARGS__)
