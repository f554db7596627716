#include "cachepipe/archive/section.h"

#include <endian.h>
#include <string.h>

/* One of the sixteen that zstd sets aside for skippable frames. */
#define MAGIC 0x184D2A5CU
#define SIGNATURE "cpip"

/* The magic number and the length, which zstd's length does not count. */
#define ZSTD_PREFIX_SIZE 8
#define TAG_OFFSET (SECTION_PREFIX_SIZE - SECTION_TAG_SIZE)

static const struct {
	const char *tag;
	const char *name;
	size_t limit;
} types[] = {
	[SECTION_HEADER] = { "HEAD", "header", 16 * MIB },
	[SECTION_DESCRIPTOR] = { "DESC", "descriptor of a frame", 1 * MIB },
	[SECTION_INDEX] = { "INDX", "index", 256 * MIB },
	[SECTION_FOOTER] = { "FOOT", "footer", 1 * KIB },
	[SECTION_OPTIONAL] = { NULL, "optional section", 16 * MIB },
};

size_t section_begin_optional(struct wire_out *out, const char *tag)
{
	size_t start = out->buffer->size;

	wire_put_u32(out, MAGIC);
	wire_put_u32(out, 0);
	wire_put_bytes(out, SIGNATURE, 4);
	wire_put_bytes(out, tag, SECTION_TAG_SIZE);
	return start;
}

size_t section_begin(struct wire_out *out, enum section_type type)
{
	return section_begin_optional(out, types[type].tag);
}

static enum section_type type_of(const uint8_t *prefix)
{
	enum section_type type = SECTION_HEADER;

	while (type != SECTION_OPTIONAL &&
	       memcmp(prefix + TAG_OFFSET, types[type].tag, SECTION_TAG_SIZE) != 0)
		type++;
	return type;
}

bool section_end(struct wire_out *out, size_t start, struct error *error)
{
	if (out->failed)
		return fail_memory(error);

	uint8_t *section = out->buffer->data + start;
	size_t size = out->buffer->size - start;
	enum section_type type = type_of(section);
	uint32_t length = htole32((uint32_t)(size + DIGEST_SIZE - ZSTD_PREFIX_SIZE));
	uint8_t checksum[DIGEST_SIZE];

	if (size + DIGEST_SIZE > types[type].limit)
		return fail(
			error, ERROR_FAILED,
			"the archive's %s would pass its limit of %zu MiB (save fewer PATHs under one key)",
			types[type].name, types[type].limit / MIB);
	memcpy(section + 4, &length, sizeof(length));
	if (!digest_of(section, size, checksum, error))
		return false;
	return buffer_append(out->buffer, checksum, DIGEST_SIZE) || fail_memory(error);
}

size_t section_limit(enum section_type type)
{
	return types[type].limit;
}

bool section_starts(const uint8_t *prefix)
{
	struct wire_in in = { .at = prefix, .left = SECTION_PREFIX_SIZE };

	return wire_get_u32(&in) == MAGIC && memcmp(prefix + ZSTD_PREFIX_SIZE, SIGNATURE, 4) == 0;
}

bool section_measure(const uint8_t *prefix, enum section_type *type, size_t *size, struct error *error)
{
	struct wire_in in = { .at = prefix + 4, .left = 4 };
	uint64_t whole = (uint64_t)wire_get_u32(&in) + ZSTD_PREFIX_SIZE;

	if (!section_starts(prefix) || whole < SECTION_OVERHEAD)
		return fail_damaged(error, "a section is missing from its place");
	*type = type_of(prefix);
	if (whole > types[*type].limit)
		return fail_damaged(error, "the %s claims %ju bytes, past the limit of %zu",
				    types[*type].name, (uintmax_t)whole, types[*type].limit);
	*size = (size_t)whole;
	return true;
}

bool section_open(const struct buffer *section, enum section_type type, struct wire_in *body,
		  struct error *error)
{
	enum section_type found = SECTION_OPTIONAL;
	uint8_t checksum[DIGEST_SIZE];
	size_t size = 0;

	if (section->size >= SECTION_OVERHEAD && !section_measure(section->data, &found, &size, error))
		return false;
	if (size == 0 || size != section->size || found != type)
		return fail_damaged(error, "the %s is missing from its place", types[type].name);
	if (!digest_of(section->data, size - DIGEST_SIZE, checksum, error))
		return false;
	if (memcmp(checksum, section_checksum(section), DIGEST_SIZE) != 0)
		return fail_damaged(error, "the %s fails its checksum", types[type].name);
	*body = (struct wire_in){ .at = section->data + SECTION_PREFIX_SIZE,
				  .left = size - SECTION_OVERHEAD };
	return true;
}

const char *section_tag(const struct buffer *section)
{
	return (const char *)section->data + TAG_OFFSET;
}

const uint8_t *section_checksum(const struct buffer *section)
{
	return section->data + section->size - DIGEST_SIZE;
}
