/* NuGet never looks again at a version that it has, even one that a job packed into a folder of its own. */
#include "cachepipe/base/name.h"
#include "project/built_in/built_in.h"

/* NuGet notes a package's source last, so one that is half unpacked has none. */
static bool withhold_local_packages(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings packages = { 0 };

	(void)objection;
	built_in_match(planner, cache, "*/*", &packages);
	for (size_t i = 0; i < packages.count; i++) {
		AUTO_FREE char *path = name_join(packages.items[i], ".nupkg.metadata");
		json_auto_t *note = built_in_read_json(planner, path);
		const char *source = json_string_value(json_object_get(note, "source"));

		if (!source || !text_starts_with(source, "http"))
			paths_exclude(planner, packages.items[i], &cache->withheld);
	}
	return true;
}

const struct built_in built_in_nuget = { .name = "nuget", .before_save = withhold_local_packages };
