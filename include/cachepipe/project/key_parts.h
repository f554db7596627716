/*
 * The parts of a key that --auto makes, which are joined by dots and hold none:
 *
 *	NAME.SYSTEM.TOOLS.PATHS.VARIANT.PERIOD.BRANCH.FILES[.COMMIT]
 *
 * No search leaves out a part before BRANCH.
 */
#pragma once

#include "cachepipe/base/buffer.h"

enum key_part {
	KEY_PART_NAME,
	KEY_PART_SYSTEM,
	KEY_PART_TOOLS,
	KEY_PART_PATHS,
	KEY_PART_VARIANT,
	KEY_PART_PERIOD,
	KEY_PART_BRANCH,
	KEY_PART_FILES,
	KEY_PART_COMMIT,
	KEY_PART_COUNT,
};

/* Greater for keys that are further apart: an earlier part weighs more than all after it. 0 if equal. */
unsigned key_parts_distance(const char *key, const char *other);

/* Appends the parts in which they differ, such as "the tools or env, the commit". False if out of memory. */
bool key_parts_describe(const char *key, const char *other, struct buffer *text);
