#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/key/files.h"
#include "project/planner.h"

#define LARGEST_LOCK_FILE (256 * MIB)

bool files_list(struct planner *planner, struct error *error)
{
	const struct key_context context = { .cancel = planner->context.cancel, .follows_no_links = true };
	struct strings *files = &planner->files;

	if (planner->has_files)
		return true;
	strings_free(files);
	if (!key_files_find("**/*", planner->places.work.resolved, &context, files, error))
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

static char *path_of(const struct planner *planner, const char *directory, const char *name)
{
	return text_printf("%s/%s/%s", planner->places.work.resolved, directory, name);
}

bool files_first(const struct planner *planner, const char *directory, const struct strings *names,
		 const char **first, struct error *error)
{
	*first = NULL;
	for (size_t i = 0; i < names->count && !*first; i++) {
		char *path = path_of(planner, directory, names->items[i]);

		if (!path)
			return fail_memory(error);
		if (access(path, F_OK) == 0)
			*first = names->items[i];
		free(path);
	}
	return true;
}

bool files_hold(const struct planner *planner, const char *directory, const char *name,
		const struct strings *texts, bool *found, struct error *error)
{
	*found = texts->count == 0;
	if (*found)
		return true;

	char *path = path_of(planner, directory, name);
	struct buffer content = { 0 };
	bool is_read = path && textfile_read(path, LARGEST_LOCK_FILE, &content);
	bool ok = is_read || errno != ENOMEM;

	for (size_t i = 0; is_read && i < texts->count && !*found; i++)
		*found =
			memmem(buffer_text(&content), content.size, texts->items[i], strlen(texts->items[i]));
	buffer_free(&content);
	free(path);
	return ok || fail_memory(error);
}
