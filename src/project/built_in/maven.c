/* Maven's local repository holds what `mvn install` put there, under the same names as downloads. */
#include "cachepipe/fs/path/path.h"
#include "project/built_in/built_in.h"

/* Maven notes where each file of a version came from, as "FILE>REPOSITORY=". An installed one names none. */
static bool exclude_installed(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings notes = { 0 };

	(void)objection;
	built_in_match(planner, cache, "**/_remote.repositories", &notes);
	for (size_t i = 0; i < notes.count; i++) {
		if (files_hold(planner, notes.items[i], ">=")) {
			path_to_parent(notes.items[i]);
			paths_exclude(planner, notes.items[i], &cache->withheld);
		}
	}
	return true;
}

const struct built_in built_in_maven = { .name = "maven", .before_save = exclude_installed };
