/* Composer knows an archive by its URL alone, unless the lock file has its digest. */
#include <string.h>

#include "cachepipe/base/name.h"
#include "project/built_in/built_in.h"

static const char *text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

/* Whether new contents would have a new URL, or be noticed by their digest. */
static bool is_pinned(const json_t *package)
{
	const json_t *archive = json_object_get(package, "dist");
	const char *url = text_of(archive, "url"), *commit = text_of(archive, "reference");
	const char *version = text_of(package, "version");

	if (*text_of(archive, "shasum") || (*commit && (strstr(url, commit) || strstr(url, "%reference%"))))
		return true;
	return !strstr(version, "dev") && strstr(url, version + (*version == 'v'));
}

static void withhold_unpinned(struct planner *planner, struct planned *cache, const json_t *packages)
{
	for (size_t i = 0; i < json_array_size(packages); i++) {
		const json_t *package = json_array_get(packages, i);
		const char *name = text_of(package, "name");

		if (is_pinned(package) || !name_is_valid(name))
			continue;

		AUTO_FREE char *directory = name_join(cache->paths.items[0], name);

		paths_exclude(planner, directory, &cache->withheld);
	}
}

/* A project may have had no lock file when its key was made, so each is sought beside its composer.json. */
static bool read_lock_files(struct planner *planner, struct planned *cache, struct error *objection)
{
	(void)objection;
	for (size_t i = 0; i < cache->files.count; i++) {
		const char *name = cache->files.items[i];

		if (strcmp(name_leaf(name), "composer.json") != 0)
			continue;

		AUTO_FREE char *path = text_printf("%.*scomposer.lock", (int)(name_leaf(name) - name), name);
		json_auto_t *lock = built_in_read_json(planner, path);

		withhold_unpinned(planner, cache, json_object_get(lock, "packages"));
		withhold_unpinned(planner, cache, json_object_get(lock, "packages-dev"));
	}
	return true;
}

const struct built_in built_in_composer = { .name = "composer", .before_save = read_lock_files };
