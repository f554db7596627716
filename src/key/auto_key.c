#include "cachepipe/key/auto_key.h"

#include <string.h>

#include "cachepipe/base/buffer.h"

#define FEWEST_PARTS 8
#define MOST_PARTS 10
#define SHORTEST_DIGEST 12

/* A key of MOST_PARTS has its variant after the branch. */
enum {
	NAME,
	SYSTEM,
	TOOLS,
	PATHS,
	VARIANT,
	PERIOD,
	BRANCH,
	LATE_VARIANT
};

struct parts {
	struct part {
		const char *text;
		int length;
	} items[MOST_PARTS];
	size_t count;
};

static bool is_digest(struct part part)
{
	return part.length >= SHORTEST_DIGEST && strspn(part.text, "0123456789abcdef") == (size_t)part.length;
}

/* False unless the key has the form that --auto gives. */
static bool split(const char *key, struct parts *parts)
{
	parts->count = 0;
	do {
		size_t length = strcspn(key, ".");

		if (length == 0 || parts->count == MOST_PARTS)
			return false;
		parts->items[parts->count++] = (struct part){ key, (int)length };
		key += length;
	} while (*key++ == '.');
	return parts->count >= FEWEST_PARTS && is_digest(parts->items[TOOLS]) &&
	       is_digest(parts->items[PATHS]);
}

char *auto_key_name(const char *key)
{
	struct parts parts;

	return split(key, &parts) ? text_copy_part(key, (size_t)parts.items[NAME].length) : NULL;
}

char *auto_key_series(const char *key)
{
	struct parts parts;

	if (!split(key, &parts))
		return text_copy(key);

	struct part name = parts.items[NAME], system = parts.items[SYSTEM], branch = parts.items[BRANCH];
	struct part variant = parts.items[parts.count == MOST_PARTS ? LATE_VARIANT : VARIANT];

	/* No key holds a line break, so no other key can be taken for this series. */
	return text_printf("%.*s\n%.*s\n%.*s\n%.*s", name.length, name.text, system.length, system.text,
			   variant.length, variant.text, branch.length, branch.text);
}
