/* Go's build cache. Go finds a result by the bytes of its inputs, but for two kinds of input that it cannot
 * see. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "project/built_in/built_in.h"

/*
 * A test may read anything, so none may pass from the cache. `go clean -testcache` does the same as this: it
 * notes the time, and Go then ignores the tests' earlier results. It does nothing while there is no cache
 * yet.
 */
static bool expire_tests(struct planner *planner, struct planned *cache, struct error *error)
{
	if (cache->kind != KIND_RESULTS)
		return true;

	AUTO_FREE char *directory = paths_absolute(planner, cache->paths.items[0], error);

	if (!directory)
		return false;

	AUTO_FREE char *path = name_join(directory, "testexpire.txt");
	AUTO_FREE char *time = text_printf("%" PRId64 "\n", clock_wall());

	return files_write(path, time, 0666, error);
}

static bool has_ending(const char *name, const char *const *endings, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (text_ends_with(name, endings[i]))
			return true;
	return false;
}

static bool checkout_uses_cgo(const struct planner *planner)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };

	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i];

		if (!text_ends_with(name, ".go") || !files_read(planner, name, &content))
			continue;
		if (strstr(buffer_text(&content), "import \"C\"") ||
		    strstr(buffer_text(&content), "\t\"C\"\n"))
			return true;
	}
	return false;
}

static bool has_dependencies(const struct planner *planner, const struct planned *cache)
{
	for (size_t i = 0; i < cache->files.count; i++)
		if (text_ends_with(cache->files.items[i], ".sum") &&
		    files_hold(planner, cache->files.items[i], " h1:"))
			return true;
	return false;
}

/*
 * Go does not see the headers that cgo includes from other directories, nor the system's. Modules are not
 * downloaded yet when the key is made, so any of them is taken to use cgo.
 */
static bool add_cgo_inputs(struct planner *planner, struct planned *cache, struct strings *files,
			   struct error *error)
{
	static const char *const included[] = { ".h",   ".hh", ".hpp", ".hxx", ".inc", ".inl",
						".def", ".c",  ".cc",  ".cpp", ".pc",  ".a" };
	AUTO_FREE char *enabled = paths_expand_text(planner, cache->spec, "$(go env CGO_ENABLED)", error);
	CLEANUP(strings_free) struct strings c_files = { 0 };

	if (!enabled || !files_list(planner, error))
		return false;
	for (size_t i = 0; i < planner->files.count; i++)
		if (has_ending(planner->files.items[i], included, COUNT_OF(included)))
			strings_add(&c_files, planner->files.items[i]);

	/* A step may turn cgo on for itself, so the checkout's own use counts whatever Go says now. */
	bool may_depend_on_cgo = strcmp(enabled, "0") != 0 && has_dependencies(planner, cache);
	bool uses_cgo = (c_files.count > 0 || !may_depend_on_cgo) && checkout_uses_cgo(planner);

	if (uses_cgo)
		strings_add_all(files, &c_files);
	cache->reads_system = uses_cgo || may_depend_on_cgo;
	return true;
}

const struct built_in built_in_go = {
	.name = "go",
	.add_to_key = add_cgo_inputs,
	.before_restore = expire_tests,
};
