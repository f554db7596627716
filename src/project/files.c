#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/name.h"
#include "cachepipe/key/files.h"
#include "project/planner.h"

bool files_list(struct planner *planner, struct error *error)
{
	struct strings *files = &planner->files;

	if (planner->has_files)
		return true;
	strings_free(files);
	if (!key_files_find("**/*", planner->places.work.resolved, &planner->context, files, error))
		return false;
	if (files->count > 1)
		qsort((void *)files->items, files->count, sizeof(*files->items), name_compare_indirect);
	planner->has_files = true;
	return true;
}

bool files_is_foreign(const char *name)
{
	static const char *const directories[] = { "vendor/",        "third_party/", "third-party/",
						   "testdata/",      "fixtures/",    "__fixtures__/",
						   "site-packages/", "target/",      "_deps/" };

	for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
		if (*name == '.')
			return true;
		for (size_t i = 0; i < COUNT_OF(directories); i++)
			if (text_starts_with(name, directories[i]))
				return true;
	}
	return false;
}
