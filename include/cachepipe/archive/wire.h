/* Little-endian numbers and counted strings. A failure sticks, so it is checked once, after the last call. */
#pragma once

#include "cachepipe/base/buffer.h"

/* A varint has seven bits in a byte, the lowest first, and the top bit set in each byte but its last. */
#define VARINT_MORE 0x80U

/* One that is being read. Starts zeroed. */
struct varint {
	uint64_t value;
	unsigned shift;
	bool overflowed;
};

/* Takes its next byte, and tells whether another is wanted. */
static inline bool varint_add(struct varint *varint, uint8_t byte)
{
	varint->overflowed = varint->shift == 63 && byte > 1;
	varint->value |= (uint64_t)(byte & ~VARINT_MORE) << varint->shift;
	varint->shift += 7;
	return (byte & VARINT_MORE) && !varint->overflowed;
}

struct wire_out {
	struct buffer *buffer;
	bool failed; /* Out of memory. */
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

/* The next `size` bytes where they lie in the input, or NULL. */
const uint8_t *wire_get_span(struct wire_in *in, size_t size);

/* Whether the input goes on with this string, which is then taken. It marks a field that may be absent. */
bool wire_take_label(struct wire_in *in, const char *label);

/* Points into the input. */
const char *wire_get_string(struct wire_in *in);
void wire_get_strings(struct wire_in *in, struct strings *strings);

/* A count of items, refused unless the input has `item_size` bytes for each. */
size_t wire_get_count(struct wire_in *in, size_t item_size);

/* Whether all went well; if not, the error says that `what` is malformed. */
bool wire_check(const struct wire_in *in, const char *what, struct error *error);

#define fail_damaged(error, ...) fail(error, ERROR_CORRUPT, "the archive is damaged: " __VA_ARGS__)
