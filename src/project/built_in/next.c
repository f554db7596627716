/*
 * From version 15 on, Next.js makes a secret key for each build's Server Actions. It writes the key into
 * webpack's cache, which is of no use to a build that has another.
 */
#include <string.h>

#include "project/built_in/built_in.h"

static bool check_holds_no_key(struct planner *planner, struct planned *cache, struct error *objection)
{
	static const char label[] = "serverReferenceHashSalt";
	CLEANUP(strings_free) struct strings indexes = { 0 };
	CLEANUP(buffer_free) struct buffer content = { 0 };

	built_in_match(planner, cache, "*/index.pack", &indexes);
	for (size_t i = 0; i < indexes.count; i++) {
		if (!files_read(planner, indexes.items[i], &content))
			return fail(objection, ERROR_FAILED, "%s cannot be searched for keys",
				    indexes.items[i]);
		if (memmem(content.data, content.size, label, strlen(label)))
			return fail(objection, ERROR_FAILED,
				    "this version of Next.js writes the key of its Server Actions into it");
	}
	return true;
}

const struct built_in built_in_next = { .name = "next", .before_save = check_holds_no_key };
