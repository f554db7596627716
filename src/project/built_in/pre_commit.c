/* pre-commit knows a hook by the words of its configuration, even where those name something that moves. */
#include <fnmatch.h>
#include <string.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "project/built_in/built_in.h"

/* Like pre-commit's own warning, this takes a revision for a branch unless it has a dot or is a commit. */
static bool check_revisions(const struct planner *planner, const char *name, struct error *objection)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (!files_read(planner, name, &content))
		return fail_errno(objection, "%s cannot be read", name);
	for (char *rest = (char *)content.data, *line; (line = strsep(&rest, "\n"));) {
		line[strcspn(line, "#")] = '\0';

		const char *key = strstr(line, " rev:");

		if (!key)
			continue;

		const char *revision = key + strlen(" rev:") + strspn(key + strlen(" rev:"), " \t\"'");
		size_t length = strcspn(revision, " \t\r\"',}");

		if (!memchr(revision, '.', length) && strspn(revision, "0123456789abcdef") < length)
			return fail(objection, ERROR_FAILED, "%s has the revision '%.*s', which may move",
				    name, (int)length, revision);
	}
	return true;
}

/* pip has NAME==1.0, npm NAME@1.0.0, Go NAME@v1.0.0, and RubyGems and Cargo NAME:1.0.0. */
static bool names_version(const char *dependency)
{
	return (strstr(dependency, "==") && !strchr(dependency, '*')) ||
	       fnmatch("*[@:][v0-9]*.[0-9]*.[0-9]*", dependency, 0) == 0;
}

static bool has_loose_dependency(const struct planner *planner, const char *note)
{
	json_auto_t *state = built_in_read_json(planner, note);
	const json_t *dependencies = json_object_get(state, "additional_dependencies");

	for (size_t i = 0; i < json_array_size(dependencies); i++) {
		const char *dependency = json_string_value(json_array_get(dependencies, i));

		if (!dependency || !names_version(dependency))
			return true;
	}
	return false;
}

/* pre-commit installs a missing environment again. A missing clone is an error, so none is left out. */
static bool withhold_what_moves(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings notes = { 0 };

	for (size_t i = 0; i < cache->files.count; i++)
		if (text_starts_with(name_leaf(cache->files.items[i]), ".pre-commit-config.") &&
		    !check_revisions(planner, cache->files.items[i], objection))
			return false;
	built_in_match(planner, cache, "repo*/*/.install_state_v1", &notes);
	for (size_t i = 0; i < notes.count; i++) {
		if (has_loose_dependency(planner, notes.items[i])) {
			path_to_parent(notes.items[i]);
			paths_exclude(planner, notes.items[i], &cache->withheld);
		}
	}
	return true;
}

const struct built_in built_in_pre_commit = { .name = "pre-commit", .before_save = withhold_what_moves };
