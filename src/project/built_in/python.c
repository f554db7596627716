/* What pip, Poetry and uv keep beside their downloads, and what keeps uv's install from being skipped. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "project/built_in/built_in.h"

/* A response's headers lie at the start of its file or, before pip 23.3, at the end. */
#define HEADERS_SIZE (8 * KIB)

static bool is_index_page(const struct buffer *response)
{
	static const char *const types[] = { "text/html", "application/vnd.pypi.simple" };
	size_t size = response->size < HEADERS_SIZE ? response->size : HEADERS_SIZE;

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (memmem(response->data, size, types[i], strlen(types[i])) ||
		    memmem(response->data + response->size - size, size, types[i], strlen(types[i])))
			return true;
	return false;
}

/*
 * An index page would hide a version that has been published since. Its file's name does not tell it apart.
 */
static bool exclude_index_pages(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings paths = { 0 };
	CLEANUP(buffer_free) struct buffer response = { 0 };

	(void)objection;
	built_in_match(planner, cache, "?/?/?/?/?/*", &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (text_ends_with(path, ".body") || !files_read(planner, path, &response) ||
		    !is_index_page(&response))
			continue;

		AUTO_FREE char *body = text_printf("%s.body", path);

		paths_exclude(planner, path, &cache->withheld);
		paths_exclude(planner, body, &cache->withheld);
	}
	return true;
}

const struct built_in built_in_pip = { .name = "pip", .before_save = exclude_index_pages };

/*
 * A wheel that Poetry built keeps the flags of its build. It lies beside the archive that it was built from,
 * or for a git repository beside a marker.
 */
static bool exclude_built_wheels(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings paths = { 0 }, wheels = { 0 };

	(void)objection;
	built_in_match(planner, cache, "*/*/*/*/*", &paths);
	for (size_t i = 0; i < paths.count; i++) {
		if (text_ends_with(paths.items[i], ".whl"))
			continue;
		path_to_parent(paths.items[i]);
		files_match(planner, paths.items[i], "*.whl", &wheels);
	}
	for (size_t i = 0; i < wheels.count; i++)
		paths_exclude(planner, wheels.items[i], &cache->withheld);
	return true;
}

const struct built_in built_in_poetry = { .name = "poetry", .before_save = exclude_built_wheels };

/* uv runs a package's own code to build it, unless the package comes from a registry as a wheel. */
static bool has_only_wheels(struct planner *planner, const struct planned *cache, struct error *obstacle)
{
	static const char start[] = "[[package]]";
	AUTO_FREE char *path = name_join(spec_directory(cache->spec), "uv.lock");
	CLEANUP(buffer_free) struct buffer lock = { 0 };

	if (planner->request.reuse_outputs)
		return true;
	if (!files_read(planner, path, &lock))
		return fail_errno(obstacle, "%s cannot be read", path);
	for (const char *at = strstr(buffer_text(&lock), start); at;) {
		const char *next = strstr(at + 1, start);
		AUTO_FREE char *package = text_copy_part(at, next ? (size_t)(next - at) : lock.size);
		const char *name = package + strcspn(package, "\"");
		bool is_wheel = strstr(package, "source = { registry") && strstr(package, "wheels = [");

		name += *name == '"';
		if (!is_wheel && !strstr(package, "source = { virtual"))
			return fail(obstacle, ERROR_FAILED,
				    "%.*s is built from source (--reuse-outputs vouches for it)",
				    (int)strcspn(name, "\""), name);
		at = next;
	}
	return true;
}

/* uv would keep the interpreter and the settings of an environment that `uv venv` has made. No key has those.
 */
static bool has_no_special_environment(struct planner *planner, const struct planned *cache,
				       struct error *obstacle)
{
	AUTO_FREE char *given =
		paths_expand_text(planner, cache->spec, spec_text(cache->spec, FIELD_PATHS), obstacle);

	if (!given)
		return false;

	AUTO_FREE char *directory = paths_directory(planner, cache->spec);
	AUTO_FREE char *top = *given == '/' ? text_copy(given) : name_join(directory, given);
	AUTO_FREE char *settings = name_join(top, "pyvenv.cfg"), *link = name_join(top, "bin/python");

	if (access(settings, F_OK) != 0)
		return true;

	AUTO_FREE char *found =
		paths_expand_text(planner, cache->spec, "$(uv python find --system)", obstacle);
	AUTO_FREE char *usual = found ? path_resolve(found) : NULL, *own = path_resolve(link);
	bool is_usual = usual && own && strcmp(usual, own) == 0 && !files_hold(planner, settings, "= true");

	return is_usual ||
	       fail(obstacle, ERROR_FAILED, "%s has an interpreter or settings of its own", given);
}

static bool may_skip_sync(struct planner *planner, const struct planned *cache, struct error *obstacle)
{
	return has_only_wheels(planner, cache, obstacle) &&
	       has_no_special_environment(planner, cache, obstacle);
}

/* A package whose wheels are all for other systems is built too, and uv leaves a note of that in it. */
static bool check_none_was_built(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings notes = { 0 };

	if (!planner->request.reuse_outputs)
		built_in_match(planner, cache, "lib/*/site-packages/*.dist-info/uv_build.json", &notes);
	if (notes.count == 0)
		return true;
	path_to_parent(notes.items[0]);
	return fail(objection, ERROR_FAILED,
		    "the install cannot be skipped, since %s was built from source (--reuse-outputs vouches "
		    "for it)",
		    name_leaf(notes.items[0]));
}

const struct built_in built_in_uv = {
	.name = "uv",
	.may_skip_install = may_skip_sync,
	.before_save = check_none_was_built,
};
