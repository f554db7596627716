#include "cachepipe/project/key_parts.h"

#include <string.h>

static unsigned bit_of(enum key_part part)
{
	return 1U << (KEY_PART_COUNT - 1 - part);
}

unsigned key_parts_distance(const char *key, const char *other)
{
	unsigned differing = 0;

	for (enum key_part part = 0; part < KEY_PART_COUNT; part++) {
		size_t length = strcspn(key, "."), other_length = strcspn(other, ".");

		if (length != other_length || strncmp(key, other, length) != 0)
			differing |= bit_of(part);
		key += length + (key[length] == '.');
		other += other_length + (other[other_length] == '.');
	}
	return differing;
}

bool key_parts_describe(const char *key, const char *other, struct buffer *text)
{
	static const char *const names[KEY_PART_COUNT] = {
		[KEY_PART_NAME] = "the name",          [KEY_PART_SYSTEM] = "the system",
		[KEY_PART_TOOLS] = "the tools or env", [KEY_PART_PATHS] = "the paths or the checkout's place",
		[KEY_PART_VARIANT] = "the variant",    [KEY_PART_PERIOD] = "the period (fresh-every)",
		[KEY_PART_BRANCH] = "the branch",      [KEY_PART_FILES] = "the lock files",
		[KEY_PART_COMMIT] = "the commit",
	};
	unsigned differing = key_parts_distance(key, other);
	const char *separator = "";

	for (enum key_part part = 0; part < KEY_PART_COUNT; part++) {
		if (!(differing & bit_of(part)))
			continue;
		if (!buffer_printf(text, "%s%s", separator, names[part]))
			return false;
		separator = ", ";
	}
	return true;
}
