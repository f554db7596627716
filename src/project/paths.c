/* From a spec's paths to those of this agent. */
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

char *planner_directory(const struct planner *planner, const struct spec *spec, struct error *error)
{
	char *directory = name_join(planner->places.work.resolved, spec_directory(spec));

	if (!directory)
		(void)fail_memory(error);
	return directory;
}

static bool is_absolute(const char *path)
{
	return *path == '/' || text_starts_with(path, "~/");
}

/* As in gitignore, a rule without a slash before its end matches at any depth. */
static bool matches_anywhere(const char *rule)
{
	const char *slash = strchr(rule, '/');

	return !slash || !slash[1];
}

bool planner_add_relative(const struct planner *planner, const char *directory, const char *text,
			  const char *anchor, struct strings *list)
{
	bool is_rule = *text == '!';
	const char *path = text + is_rule, *mark = is_rule && *anchor == '!' ? "!" : "";

	if (is_rule && matches_anywhere(path))
		return strings_addf(list, "%s%s", mark, path);

	/* A PATH that is no glob is taken as it stands, whatever signs its directory has. */
	bool is_pattern = is_rule || pattern_is_glob(path);
	char *start = is_pattern ? pattern_quote(directory, strlen(directory)) : strdup(directory);
	char *joined = !start ? NULL : is_absolute(path) ? strdup(path) : text_printf("%s/%s", start, path);
	char *normal = joined ? path_normal(joined) : NULL;
	char *portable = normal ? places_portable(&planner->places, normal) : NULL;

	/* What follows a slash after the working directory is the rule; the others name their own start. */
	bool needs_anchor =
		portable && is_rule && !is_absolute(portable) && !text_starts_with(portable, "../");
	bool is_rooted = is_rule && *path == '/' && portable && *portable == '/';
	bool ok = portable && strings_addf(list, "%s%s%s", needs_anchor ? anchor : mark, portable,
					   is_rule && !is_rooted && path[strlen(path) - 1] == '/' ? "/" : "");

	free(portable);
	free(normal);
	free(joined);
	free(start);
	return ok;
}

static bool add_declared(struct planner *planner, struct planned *cache, bool may_ask, struct error *error)
{
	const struct strings *declared = spec_list(cache->spec, FIELD_PATHS);
	char *directory = planner_directory(planner, cache->spec, error);
	bool ok = directory != NULL;

	for (size_t i = 0; ok && i < declared->count; i++) {
		if (!may_ask && strstr(declared->items[i], "$("))
			continue;

		char *text = expand(declared->items[i], &planner->tools, directory, error);
		struct strings *list = text && *text == '!' ? &cache->excludes : &cache->paths;

		ok = text && (planner_add_relative(planner, spec_directory(cache->spec), text, "./", list) ||
			      fail_memory(error));
		free(text);
	}
	free(directory);
	return ok;
}

/* Whether a member lies in the directory of another cache that has such members, and is nearer to it. */
static bool belongs_elsewhere(const struct planner *planner, const struct spec *spec, const char *member)
{
	const struct specs *specs = planner->plan->specs;

	for (size_t i = 0; i < specs->count; i++) {
		const char *members = spec_text(&specs->items[i], FIELD_MEMBERS),
			   *directory = spec_directory(&specs->items[i]);
		bool is_nearer = strcmp(directory, spec_directory(spec)) != 0 &&
				 name_within(directory, spec_directory(spec));

		if (members && strcmp(members, spec_text(spec, FIELD_MEMBERS)) == 0 && is_nearer &&
		    name_within(member, directory))
			return true;
	}
	return false;
}

static bool add_member(const struct planner *planner, struct planned *cache, const char *file)
{
	const struct strings *paths = spec_list(cache->spec, FIELD_MEMBER_PATHS);
	char *directory = text_printf("./%.*s", (int)(name_leaf(file) - file), file);
	bool ok = directory != NULL;

	for (size_t i = 0; ok && i < paths->count; i++)
		ok = planner_add_relative(planner, directory, paths->items[i], "./",
					  *paths->items[i] == '!' ? &cache->excludes : &cache->paths);
	free(directory);
	return ok;
}

/*
 * A file that git does not track may be the build's own, and would give a save another key than its restore.
 */
static bool is_checked_out(const struct planner *planner, const char *name, bool *is_in)
{
	char *path = name_join(planner->places.work.resolved, name);

	*is_in = path && (planner->tracked.count == 0 ||
			  git_names_have(&planner->tracked, path_within(path, planner->top)));
	free(path);
	return path != NULL;
}

static bool add_members(struct planner *planner, struct planned *cache, struct error *error)
{
	const char *marker = spec_text(cache->spec, FIELD_MEMBERS);

	if (!marker)
		return true;
	if (!files_list(planner, error))
		return false;
	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i],
			   *within = name_within(name, spec_directory(cache->spec));
		bool is_in = true;

		if (!within || !pattern_match(marker, name_leaf(name)) ||
		    belongs_elsewhere(planner, cache->spec, name))
			continue;
		if (strchr(within, '/') && !is_checked_out(planner, name, &is_in))
			return fail_memory(error);
		if (is_in && !add_member(planner, cache, name))
			return fail_memory(error);
	}
	return true;
}

/* A build may read any file of the checkout, so that is the default. */
static bool add_sources(const struct planner *planner, struct planned *cache)
{
	const struct setting *declared = &cache->spec->fields[FIELD_SOURCES];
	bool ok = true;

	for (size_t i = 0; ok && i < declared->values.count; i++)
		ok = planner_add_relative(planner, spec_directory(cache->spec), declared->values.items[i],
					  "./", &cache->sources);
	if (declared->given || spec_kind(cache->spec) != KIND_OUTPUTS)
		return ok;

	const char *below_top = planner->top ? path_within(planner->places.work.resolved, planner->top) : ".";
	struct buffer way = { 0 };

	for (const char *rest = below_top; ok && rest && strcmp(below_top, ".") != 0;
	     rest = strchr(rest + 1, '/'))
		ok = buffer_printf(&way, "%s..", way.size ? "/" : "");
	ok = ok && strings_add(&cache->sources, way.size ? buffer_text(&way) : ".");
	buffer_free(&way);
	return ok;
}

bool paths_find(struct planner *planner, struct planned *cache, bool may_ask, struct error *error)
{
	cache->clean = spec_switch(cache->spec, FIELD_CLEAN, spec_kind(cache->spec) == KIND_INSTALLED);
	cache->paths_are_optional =
		cache->spec->fields[FIELD_PATHS].line == 0 || spec_text(cache->spec, FIELD_MEMBERS);
	if (!add_declared(planner, cache, may_ask, error) || !add_members(planner, cache, error))
		return false;
	if (may_ask && cache->paths.count == 0)
		return fail(error, ERROR_FAILED, "it has no path, since there is no %s",
			    spec_text(cache->spec, FIELD_MEMBERS));
	return add_sources(planner, cache) || fail_memory(error);
}

char *paths_resolve(const struct planner *planner, const char *typed, struct error *error)
{
	char *absolute = is_absolute(typed) ? home_expand(typed, error)
					    : text_printf("%s/%s", planner->places.work.resolved, typed);
	char *normal = absolute ? path_normal(absolute) : NULL;
	char *resolved = normal ? path_resolve(normal) : NULL;

	if (!resolved && (absolute || !is_absolute(typed)))
		error_set_errno(error, "cannot examine %s", typed);
	free(normal);
	free(absolute);
	return resolved;
}
