#include "cachepipe/archive/wire.h"

#include <endian.h>
#include <string.h>

void wire_put_bytes(struct wire_out *out, const void *bytes, size_t size)
{
	if (!out->failed && !buffer_append(out->buffer, bytes, size))
		out->failed = true;
}

void wire_put_u32(struct wire_out *out, uint32_t value)
{
	value = htole32(value);
	wire_put_bytes(out, &value, sizeof(value));
}

void wire_put_u64(struct wire_out *out, uint64_t value)
{
	value = htole64(value);
	wire_put_bytes(out, &value, sizeof(value));
}

void wire_put_varint(struct wire_out *out, uint64_t value)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; value >= VARINT_MORE; value >>= 7)
		bytes[size++] = (uint8_t)(value | VARINT_MORE);
	bytes[size++] = (uint8_t)value;
	wire_put_bytes(out, bytes, size);
}

void wire_put_string(struct wire_out *out, const char *text)
{
	wire_put_bytes(out, text, strlen(text) + 1);
}

void wire_put_strings(struct wire_out *out, const struct strings *strings)
{
	wire_put_u32(out, (uint32_t)strings->count);
	for (size_t i = 0; i < strings->count; i++)
		wire_put_string(out, strings->items[i]);
}

const uint8_t *wire_get_span(struct wire_in *in, size_t size)
{
	if (in->malformed || size > in->left) {
		in->malformed = true;
		return NULL;
	}
	in->at += size;
	in->left -= size;
	return in->at - size;
}

void wire_get_bytes(struct wire_in *in, void *bytes, size_t size)
{
	const uint8_t *source = wire_get_span(in, size);

	if (source)
		memcpy(bytes, source, size);
	else
		memset(bytes, 0, size);
}

uint32_t wire_get_u32(struct wire_in *in)
{
	uint32_t value;

	wire_get_bytes(in, &value, sizeof(value));
	return le32toh(value);
}

uint64_t wire_get_u64(struct wire_in *in)
{
	uint64_t value;

	wire_get_bytes(in, &value, sizeof(value));
	return le64toh(value);
}

uint64_t wire_get_varint(struct wire_in *in)
{
	struct varint varint = { 0 };
	const uint8_t *byte = wire_get_span(in, 1);

	while (byte && varint_add(&varint, *byte))
		byte = wire_get_span(in, 1);
	in->malformed |= varint.overflowed;
	return in->malformed ? 0 : varint.value;
}

const char *wire_get_string(struct wire_in *in)
{
	const char *text = (const char *)wire_get_span(in, strnlen((const char *)in->at, in->left) + 1);

	return text ? text : "";
}

bool wire_take_label(struct wire_in *in, const char *label)
{
	size_t size = strlen(label) + 1;

	return in->left >= size && memcmp(in->at, label, size) == 0 && wire_get_span(in, size);
}

size_t wire_get_count(struct wire_in *in, size_t item_size)
{
	size_t count = wire_get_u32(in);

	if (count <= in->left / item_size)
		return count;
	in->malformed = true;
	return 0;
}

void wire_get_strings(struct wire_in *in, struct strings *strings)
{
	for (size_t count = wire_get_count(in, 1); count > 0 && !in->malformed; count--)
		strings_add(strings, wire_get_string(in));
}

bool wire_check(const struct wire_in *in, const char *what, struct error *error)
{
	if (in->out_of_memory)
		return fail_memory(error);
	return !in->malformed || fail_damaged(error, "%s is malformed", what);
}
