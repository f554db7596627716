/*
 * Bun, Deno and pixi keep their packages unpacked, and install them by hard links. A job that patches an
 * installed file therefore patches the cache, and none of the three looks at a package a second time.
 */
#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "project/built_in/built_in.h"

/*
 * The tools move a package into place once it is whole, as a restore does, and that sets its directory's
 * ctime. So a file that was written later has been edited.
 */
static bool is_edited(const struct planner *planner, const char *package)
{
	CLEANUP(strings_free) struct strings paths = { 0 };
	struct stat directory, file;

	if (lstat(package, &directory) != 0 || !S_ISDIR(directory.st_mode))
		return false;
	files_match(planner, package, "**", &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (lstat(paths.items[i], &file) == 0 && clock_before(directory.st_ctim, file.st_mtim))
			return true;
	return false;
}

static bool sift_bun(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings packages = { 0 };

	(void)objection;
	built_in_match(planner, cache, "?*@*", &packages);
	built_in_match(planner, cache, "@*/*@@@*", &packages);
	for (size_t i = 0; i < packages.count; i++)
		if (is_edited(planner, packages.items[i]))
			paths_exclude(planner, packages.items[i], &cache->withheld);
	return true;
}

const struct built_in built_in_bun = { .name = "bun", .before_save = sift_bun };

/* The lock beside a package has the digest of its archive, and would vouch for whatever lay there. */
static bool sift_pixi(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings packages = { 0 };

	(void)objection;
	built_in_match(planner, cache, "*", &packages);
	for (size_t i = 0; i < packages.count; i++) {
		if (!is_edited(planner, packages.items[i]))
			continue;

		AUTO_FREE char *lock = text_printf("%s.lock", packages.items[i]);

		paths_exclude(planner, packages.items[i], &cache->withheld);
		paths_exclude(planner, lock, &cache->withheld);
	}
	return true;
}

const struct built_in built_in_pixi = { .name = "pixi", .before_save = sift_pixi };

static bool is_version(const char *leaf)
{
	const char *dot = strchr(leaf, '.');

	return isdigit((unsigned char)*leaf) && dot && strchr(dot + 1, '.');
}

/* A package's versions lie beside the list of them, as deep below the registry's host as its URL goes. */
static void sift_deno_registry(struct planner *planner, struct planned *cache, const char *directory)
{
	CLEANUP(strings_free) struct strings paths = { 0 };

	files_match(planner, directory, "*", &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];
		bool is_package = is_version(name_leaf(path));
		struct stat status;

		if (!is_package && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
			sift_deno_registry(planner, cache, path);
		else if (!is_package || is_edited(planner, path))
			paths_exclude(planner, path, &cache->withheld);
	}
}

/* Deno never fetches a URL again, whatever the server said. A module's last line has the server's headers. */
static bool is_immutable(const struct planner *planner, const char *module)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };
	const char *last_line =
		files_read(planner, module, &content) ? memrchr(content.data, '\n', content.size) : NULL;
	const char *note = last_line ? strchr(last_line, '{') : NULL;
	json_auto_t *response = note ? json_loads(note, 0, NULL) : NULL;
	const char *rule =
		json_string_value(json_object_get(json_object_get(response, "headers"), "cache-control"));

	return rule && strstr(rule, "immutable");
}

static bool sift_deno(struct planner *planner, struct planned *cache, struct error *objection)
{
	for (size_t i = 0; i < cache->paths.count; i++) {
		CLEANUP(strings_free) struct strings registries = { 0 }, modules = { 0 };
		AUTO_FREE char *top = paths_absolute(planner, cache->paths.items[i], objection);

		if (!top)
			return false;
		if (strcmp(name_leaf(top), "npm") == 0)
			files_match(planner, top, "*", &registries);
		if (strcmp(name_leaf(top), "remote") == 0)
			files_match(planner, top, "*/*/*", &modules);
		for (size_t j = 0; j < registries.count; j++)
			sift_deno_registry(planner, cache, registries.items[j]);
		for (size_t j = 0; j < modules.count; j++)
			if (!is_immutable(planner, modules.items[j]))
				paths_exclude(planner, modules.items[j], &cache->withheld);
	}
	return true;
}

const struct built_in built_in_deno = { .name = "deno", .before_save = sift_deno };
