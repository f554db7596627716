/*
 * Go's build cache. Go finds a result by the bytes of its inputs, but for two kinds of input that it cannot
 * see.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "project/built_in/built_in.h"
#include "project/facts.h"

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

static bool is_c_input(const char *name)
{
	static const char *const endings[] = { ".h",  ".hh",  ".hpp", ".hxx", ".inc", ".inl", ".def", ".c",
					       ".cc", ".cpp", ".cxx", ".ipp", ".tpp", ".tcc", ".pc",  ".a" };

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (text_ends_with(name, endings[i]))
			return true;
	return false;
}

static void find_cgo_files(const struct planner *planner, struct strings *names)
{
	static const char *const imports[] = { "import \"C\"", "\t\"C\"\n", "\t\"C\"\r", "\t\"C\" /" };
	CLEANUP(buffer_free) struct buffer content = { 0 };

	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i];

		if (!text_ends_with(name, ".go") || !files_read(planner, name, &content))
			continue;
		for (size_t j = 0; j < COUNT_OF(imports); j++)
			if (strstr(buffer_text(&content), imports[j]))
				strings_add_once(names, name);
	}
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
	AUTO_FREE char *enabled = paths_expand_text(planner, cache->spec, "$(go env CGO_ENABLED)", error);
	CLEANUP(strings_free) struct strings c_files = { 0 }, cgo_files = { 0 };

	if (!enabled || !files_list(planner, error))
		return false;
	for (size_t i = 0; i < planner->files.count; i++)
		if (is_c_input(planner->files.items[i]))
			strings_add(&c_files, planner->files.items[i]);

	/* A step may turn cgo on for itself, so the checkout's own use counts whatever Go says now. */
	bool may_depend_on_cgo = strcmp(enabled, "0") != 0 && has_dependencies(planner, cache);

	if (c_files.count > 0 || !may_depend_on_cgo)
		find_cgo_files(planner, &cgo_files);
	if (cgo_files.count > 0)
		strings_add_all(files, &c_files);
	cache->reads_system = cgo_files.count > 0 || may_depend_on_cgo;
	return true;
}

/*
 * Whether the checkout has a C file that the key lacks, because it lies outside the working directory, git
 * ignores it or the job has written it.
 */
static bool has_unkeyed_c_input(const struct planner *planner, const struct planned *cache)
{
	const char *work = planner->places.work.resolved;
	json_auto_t *keyed = json_loads(cache->facts, 0, NULL);
	CLEANUP(strings_free) struct strings paths = { 0 };
	struct error ignored; /* What cannot be read here could not be compiled either. */

	files_match(planner, planner->top ? planner->top : work, "**/*.*", &paths);
	for (size_t i = 0; i < paths.count; i++) {
		if (!is_c_input(paths.items[i]))
			continue;

		const char *name = path_within(paths.items[i], work);
		json_auto_t *now = facts_new();

		if (!name || (facts_add_file(planner, now, name, &ignored) &&
			      facts_first_changed(now, json_object_get(keyed, "tools"))))
			return true;
	}
	return false;
}

/* cgo turns NAME.go into NAME.cgo2.c, and the package's archive keeps that name among its symbols. */
static bool was_built_from(const struct buffer *result, const struct strings *cgo_files)
{
	if (!memmem(result->data, result->size, ".cgo2.c", strlen(".cgo2.c")))
		return false;
	for (size_t i = 0; i < cgo_files->count; i++) {
		const char *leaf = name_leaf(cgo_files->items[i]);
		AUTO_FREE char *symbol =
			text_printf("%.*s.cgo2.c", (int)(strlen(leaf) - strlen(".go")), leaf);

		if (memmem(result->data, result->size, symbol, strlen(symbol)))
			return true;
	}
	return false;
}

/*
 * A header that the job fetched or generated may be another in the next job, under the same key. So the
 * checkout's cgo packages are then left out, and so are the linked programs, which Go keeps in directories.
 */
static bool withhold_cgo_packages(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings cgo_files = { 0 }, results = { 0 };
	CLEANUP(buffer_free) struct buffer result = { 0 };

	if (!cache->reads_system)
		return true;
	if (!files_list(planner, objection))
		return false;
	find_cgo_files(planner, &cgo_files);
	if (cgo_files.count > 0 && has_unkeyed_c_input(planner, cache))
		built_in_match(planner, cache, "*/*-d", &results);
	for (size_t i = 0; i < results.count; i++)
		if (!files_read(planner, results.items[i], &result) || was_built_from(&result, &cgo_files))
			paths_exclude(planner, results.items[i], &cache->withheld);
	return true;
}

const struct built_in built_in_go = {
	.name = "go",
	.add_to_key = add_cgo_inputs,
	.before_restore = expire_tests,
	.before_save = withhold_cgo_packages,
};
