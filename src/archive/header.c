#include "cachepipe/archive/header.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/frame.h"
#include "cachepipe/base/name.h"

static const uint8_t lead[HEADER_LEAD_SIZE] = { 0x28, 0xb5, 0x2f, 0xfd, 0x20, 0x00, 0x01, 0x00, 0x00 };

/* By their numbers in the format. */
static const enum entry_kind kinds[] = { ENTRY_FILE, ENTRY_DIRECTORY, ENTRY_SYMLINK };

static const struct {
	enum header_feature bit;
	const char *name;
} features[] = {
	{ HEADER_INCREMENTAL, "incremental" },
};

#define NOTES_LABEL "notes"
#define MOST_NOTES 256

bool header_starts(const uint8_t *head, size_t size)
{
	return size >= sizeof(lead) + SECTION_PREFIX_SIZE && memcmp(head, lead, sizeof(lead)) == 0 &&
	       section_starts(head + sizeof(lead));
}

static void encode_features(const struct header *header, struct wire_out *out)
{
	wire_put_u32(out, (uint32_t)__builtin_popcount(header->features));
	for (size_t i = 0; i < COUNT_OF(features); i++)
		if (header->features & features[i].bit)
			wire_put_string(out, features[i].name);
}

static void encode_notes(const struct header *header, struct wire_out *out)
{
	wire_put_string(out, NOTES_LABEL);
	wire_put_u32(out, (uint32_t)header->notes.count);
	for (size_t i = 0; i < header->notes.count; i++) {
		const struct header_note *note = &header->notes.items[i];

		wire_put_string(out, note->name);
		wire_put_u32(out, (uint32_t)note->value.size);
		wire_put_bytes(out, note->value.data, note->value.size);
	}
}

bool header_encode(const struct header *header, struct buffer *out, struct error *error)
{
	struct wire_out wire = { .buffer = out };

	wire_put_bytes(&wire, lead, sizeof(lead));

	size_t start = section_begin(&wire, SECTION_HEADER);

	wire_put_u32(&wire, HEADER_VERSION);
	encode_features(header, &wire);
	wire_put_u32(&wire, header->frame_size);
	wire_put_strings(&wire, &header->asked);
	wire_put_strings(&wire, &header->excludes);
	wire_put_u32(&wire, (uint32_t)header->paths.count);
	for (size_t i = 0; i < header->paths.count; i++) {
		uint32_t kind = 0;

		while (kind + 1 < COUNT_OF(kinds) && kinds[kind] != header->paths.items[i].kind)
			kind++;
		wire_put_u32(&wire, kind);
		wire_put_string(&wire, header->paths.items[i].name);
	}
	if (header->notes.count > 0)
		encode_notes(header, &wire);
	return section_end(&wire, start, error);
}

/* An archive from a later cachepipe is not damaged, and `run` must not replace it. */
static bool check_version(struct wire_in *in, struct error *error)
{
	uint32_t version = wire_get_u32(in);

	if (!in->malformed && version != HEADER_VERSION)
		return fail(
			error, ERROR_TOO_NEW,
			"the archive has format %u, and this cachepipe reads format %d (upgrade cachepipe)",
			version, HEADER_VERSION);
	return true;
}

static bool decode_feature(struct wire_in *in, struct header *header, struct error *error)
{
	const char *name = wire_get_string(in);

	for (size_t i = 0; i < COUNT_OF(features); i++) {
		if (strcmp(name, features[i].name) == 0) {
			header->features |= features[i].bit;
			return true;
		}
	}
	return fail(error, ERROR_TOO_NEW,
		    "the archive needs the feature '%s', which this cachepipe lacks (upgrade cachepipe)",
		    name);
}

bool header_starts_manifest(const uint8_t *head, size_t size)
{
	const size_t body = sizeof(lead) + SECTION_PREFIX_SIZE;
	struct header header = { 0 };
	struct error ignored;

	if (!header_starts(head, size))
		return false;

	struct wire_in in = { .at = head + body, .left = size - body };
	bool ok = check_version(&in, &ignored);

	for (size_t count = wire_get_count(&in, 1); ok && count > 0; count--)
		ok = decode_feature(&in, &header, &ignored);
	return header.features & HEADER_INCREMENTAL;
}

static bool decode_note(struct wire_in *in, struct header *header, struct error *error)
{
	const char *name = wire_get_string(in);
	size_t size = wire_get_count(in, 1);

	if (header_note(header, name) || header->notes.count == MOST_NOTES)
		return fail_damaged(error, "its header repeats a note, or has more than %d", MOST_NOTES);
	header_add_note(header, name, wire_get_span(in, size), size);
	return true;
}

static bool decode_path(struct wire_in *in, struct header *header, struct error *error)
{
	uint32_t kind = wire_get_u32(in);
	const char *name = wire_get_string(in);
	const char *previous = header->paths.count ? header->paths.items[header->paths.count - 1].name : NULL;

	if (!name_is_valid(name) || kind >= COUNT_OF(kinds))
		return fail_damaged(error, "it declares the malformed path '%s'", name);
	if (previous && (name_within(name, previous) || name_compare(previous, name) > 0))
		return fail_damaged(error, "its paths '%s' and '%s' overlap, or are out of order", previous,
				    name);
	header_add_path(header, name, kinds[kind]);
	return true;
}

bool header_decode(const struct buffer *section, struct header *header, struct error *error)
{
	struct wire_in in;

	if (!section_open(section, SECTION_HEADER, &in, error) || !check_version(&in, error))
		return false;
	for (size_t count = wire_get_count(&in, 1); count > 0; count--)
		if (!decode_feature(&in, header, error))
			return false;
	header->frame_size = wire_get_u32(&in);
	if (header->frame_size > FRAME_SIZE_LIMIT)
		return fail_damaged(error, "it declares frames of %u bytes, past the limit of %zu MiB",
				    header->frame_size, FRAME_SIZE_LIMIT / MIB);
	wire_get_strings(&in, &header->asked);
	wire_get_strings(&in, &header->excludes);
	for (size_t count = wire_get_count(&in, 6); count > 0; count--)
		if (!decode_path(&in, header, error))
			return false;
	for (size_t count = wire_take_label(&in, NOTES_LABEL) ? wire_get_count(&in, 5) : 0; count > 0;
	     count--)
		if (!decode_note(&in, header, error))
			return false;
	return wire_check(&in, "the header", error);
}

void header_add_path(struct header *header, const char *name, enum entry_kind kind)
{
	*array_add(&header->paths) = (struct header_path){ .name = text_copy(name), .kind = kind };
}

const struct header_path *header_path_of(const struct header *header, const char *name)
{
	return name_find_top(name, header->paths.items, header->paths.count, sizeof(struct header_path));
}

void header_add_note(struct header *header, const char *name, const void *value, size_t size)
{
	struct header_note *note = array_add(&header->notes);

	note->name = text_copy(name);
	buffer_add(&note->value, value, size);
}

const struct buffer *header_note(const struct header *header, const char *name)
{
	for (size_t i = 0; i < header->notes.count; i++)
		if (strcmp(header->notes.items[i].name, name) == 0)
			return &header->notes.items[i].value;
	return NULL;
}

void header_free(struct header *header)
{
	for (size_t i = 0; i < header->notes.count; i++) {
		free(header->notes.items[i].name);
		buffer_free(&header->notes.items[i].value);
	}
	free(header->notes.items);
	for (size_t i = 0; i < header->paths.count; i++)
		free(header->paths.items[i].name);
	free(header->paths.items);
	strings_free(&header->asked);
	strings_free(&header->excludes);
	*header = (struct header){ 0 };
}
