/* From the paths that a spec writes to those of this agent. */
#include <string.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

/* How far below the working directory a `found-by` file's directory may lie. */
#define DEEPEST_FOUND 4

#define EACH_PATH "{paths}/"

/* A run adds its counts to those that it finds in these, so a restored one would count the last job too. */
static const char *const coverage_counters[] = { "*.gcda", "*.profraw" };

/* Any tool may take a password from these. */
static const char *const common_credential_files[] = { "~/.netrc", "~/.git-credentials", "~/.gitconfig",
						       ".git/config" };

char *paths_directory(const struct planner *planner, const struct spec *spec)
{
	return name_join(planner->places.work.resolved, spec_directory(spec));
}

static bool is_absolute(const char *path)
{
	return *path == '/' || text_starts_with(path, "~/");
}

char *paths_absolute(const struct planner *planner, const char *typed, struct error *error)
{
	AUTO_FREE char *absolute = is_absolute(typed)
					   ? home_expand(typed, error)
					   : text_printf("%s/%s", planner->places.work.resolved, typed);

	return absolute ? path_normal(absolute) : NULL;
}

char *paths_resolve(const struct planner *planner, const char *typed, struct error *error)
{
	AUTO_FREE char *absolute = paths_absolute(planner, typed, error);
	char *resolved = absolute ? path_resolve(absolute) : NULL;

	if (absolute && !resolved)
		error_set_errno(error, "cannot examine %s", typed);
	return resolved;
}

/* As in gitignore, a rule without a slash before its end matches at any depth. */
static bool matches_anywhere(const char *rule)
{
	const char *slash = strchr(rule, '/');

	return !slash || !slash[1];
}

void paths_add_relative(const struct planner *planner, const char *directory, const char *text,
			const char *anchor, struct strings *list)
{
	bool is_rule = *text == '!';
	const char *path = text + is_rule, *mark = is_rule && *anchor == '!' ? "!" : "";

	if (is_rule && matches_anywhere(path)) {
		strings_addf(list, "%s%s", mark, path);
		return;
	}

	/* A PATH that is no glob is taken as it stands, whatever signs its directory has. */
	bool is_pattern = is_rule || pattern_is_glob(path);
	AUTO_FREE char *start =
		is_pattern ? pattern_quote(directory, strlen(directory)) : text_copy(directory);
	AUTO_FREE char *joined = is_absolute(path) ? text_copy(path) : text_printf("%s/%s", start, path);
	AUTO_FREE char *normal = path_normal(joined);
	AUTO_FREE char *portable = places_portable(&planner->places, normal);

	/* What follows a slash after the working directory is the rule; the others name their own start. */
	bool needs_anchor = is_rule && !is_absolute(portable) && !text_starts_with(portable, "../");
	bool is_rooted = *path == '/' && *portable == '/';
	bool is_for_directories = is_rule && !is_rooted && text_ends_with(path, "/");

	strings_addf(list, "%s%s%s", needs_anchor ? anchor : mark, portable, is_for_directories ? "/" : "");
}

void paths_exclude(const struct planner *planner, const char *path, struct strings *excludes)
{
	AUTO_FREE char *portable = places_portable(&planner->places, path);
	AUTO_FREE char *quoted = pattern_quote(portable, strlen(portable));
	bool names_its_start =
		is_absolute(quoted) || text_starts_with(quoted, "../") || text_starts_with(quoted, "./");

	/* A rule loses its trailing spaces, unless the last is quoted. */
	bool ends_in_space = text_ends_with(quoted, " ") && !text_ends_with(quoted, "\\ ");

	strings_addf(excludes, "%s%.*s%s", names_its_start ? "" : "./", (int)strlen(quoted) - ends_in_space,
		     quoted, ends_in_space ? "\\ " : "");
}

char *paths_expand_text(struct planner *planner, const struct spec *spec, const char *text,
			struct error *error)
{
	AUTO_FREE char *directory = paths_directory(planner, spec);

	return expand(&(struct expander){ &planner->tools, directory, &planner->words }, text, error);
}

/* Adds a glob for `rest` below each of the cache's paths, after `mark`. */
static void add_below_each(const struct planner *planner, const struct planned *cache, const char *mark,
			   const char *rest, struct strings *list)
{
	for (size_t i = 0; i < cache->paths.count; i++) {
		const char *path = cache->paths.items[i];
		AUTO_FREE char *top = pattern_quote(path, pattern_is_glob(path) ? 0 : strlen(path));
		AUTO_FREE char *glob = text_printf("%s%s/%s", mark, top, rest);

		paths_add_relative(planner, ".", glob, "./", list);
	}
}

bool paths_expand(struct planner *planner, const struct planned *cache, enum field field,
		  struct strings *list, struct error *error)
{
	const struct strings *declared = spec_list(cache->spec, field);
	const char *mark = field == FIELD_EXCLUDE ? "!" : "";

	for (size_t i = 0; i < declared->count; i++) {
		AUTO_FREE char *text = paths_expand_text(planner, cache->spec, declared->items[i], error);

		if (!text)
			return false;

		/* An exclusion may be written with the "!" that it would have among the paths. */
		const char *path = text + (*mark && *text == '!');
		AUTO_FREE char *marked = text_printf("%s%s", mark, path);

		if (text_starts_with(path, EACH_PATH))
			add_below_each(planner, cache, mark, path + strlen(EACH_PATH), list);
		else
			paths_add_relative(planner, spec_directory(cache->spec), marked, "./", list);
	}
	return true;
}

/* Adds a path, or after "!" an exclusion. Two of a preset's paths may turn out to be the same. */
static void add_path(const struct planner *planner, struct planned *cache, const char *directory,
		     const char *text)
{
	CLEANUP(strings_free) struct strings spelled = { 0 };

	paths_add_relative(planner, directory, text, "./", &spelled);
	strings_add_once(*text == '!' ? &cache->excludes : &cache->paths, spelled.items[0]);
}

static bool add_declared(struct planner *planner, struct planned *cache, struct error *error)
{
	const struct strings *declared = spec_list(cache->spec, FIELD_PATHS);

	for (size_t i = 0; i < declared->count; i++) {
		if (cache->state != PLANNED_READY && strstr(declared->items[i], "$("))
			continue;

		AUTO_FREE char *text = paths_expand_text(planner, cache->spec, declared->items[i], error);

		if (!text)
			return false;
		add_path(planner, cache, spec_directory(cache->spec), text);
	}
	return true;
}

/* Whether a member lies in the directory of another cache that has such members, and is nearer to it. */
static bool belongs_elsewhere(const struct planner *planner, const struct spec *spec, const char *member)
{
	const struct specs *specs = &planner->specs;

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

/* A file that git does not track may be the build's own, and would give each step another key. */
static bool is_checked_out(const struct planner *planner, const char *name)
{
	AUTO_FREE char *path = name_join(planner->places.work.resolved, name);

	return planner->tracked.count == 0 ||
	       git_names_have(&planner->tracked, path_within(path, planner->top));
}

static bool add_members(struct planner *planner, struct planned *cache, struct error *error)
{
	const struct strings *paths = spec_list(cache->spec, FIELD_MEMBER_PATHS);
	const char *marker = spec_text(cache->spec, FIELD_MEMBERS);

	if (!marker)
		return true;
	if (!files_list(planner, error))
		return false;
	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i];
		const char *within = name_within(name, spec_directory(cache->spec));

		if (!within || !pattern_match(marker, name_leaf(name)) ||
		    belongs_elsewhere(planner, cache->spec, name))
			continue;
		if (strchr(within, '/') && !is_checked_out(planner, name))
			continue;

		AUTO_FREE char *directory = text_printf("./%.*s", (int)(name_leaf(name) - name), name);

		for (size_t j = 0; j < paths->count; j++)
			add_path(planner, cache, directory, paths->items[j]);
	}
	return true;
}

char *paths_way_up(const char *name)
{
	struct buffer way = { 0 };

	buffer_printf(&way, "%s", strcmp(name, ".") == 0 ? "." : "..");
	for (; *name; name++)
		if (*name == '/')
			buffer_printf(&way, "/..");
	return (char *)way.data;
}

/* A build may read any file of the checkout, so that is the default. */
static void add_sources(const struct planner *planner, struct planned *cache)
{
	const struct setting *declared = &cache->spec->fields[FIELD_SOURCES];

	for (size_t i = 0; i < declared->values.count; i++)
		paths_add_relative(planner, spec_directory(cache->spec), declared->values.items[i], "./",
				   &cache->sources);
	if (declared->given || cache->kind != KIND_OUTPUTS)
		return;

	const char *below_top = planner->top ? path_within(planner->places.work.resolved, planner->top) : ".";

	*array_add(&cache->sources) = paths_way_up(below_top ? below_top : ".");
}

static bool add_entries(struct planner *planner, struct planned *cache, struct error *error)
{
	const char *first = spec_text(cache->spec, FIELD_ENTRIES);

	cache->is_one_unit = !kind_merges(cache->kind) || (first && strcmp(first, "none") == 0);
	return cache->is_one_unit || paths_expand(planner, cache, FIELD_ENTRIES, &cache->units, error);
}

bool paths_find(struct planner *planner, struct planned *cache, struct error *error)
{
	const struct spec *spec = cache->spec;

	cache->paths_are_optional = spec->fields[FIELD_PATHS].line == 0 || spec_text(spec, FIELD_MEMBERS) ||
				    spec_text(spec, FIELD_FOUND_BY);
	if (!add_declared(planner, cache, error) || !add_members(planner, cache, error))
		return false;
	if (cache->state != PLANNED_READY)
		return true;
	if (cache->paths.count == 0)
		return fail(error, ERROR_FAILED, "it has no path, since there is no %s",
			    spec_text(spec, FIELD_MEMBERS));
	add_sources(planner, cache);
	for (size_t i = 0; cache->kind == KIND_OUTPUTS && i < COUNT_OF(coverage_counters); i++)
		strings_add_once(&cache->excludes, coverage_counters[i]);
	for (size_t i = 0; i < COUNT_OF(common_credential_files); i++)
		strings_add(&cache->credential_files, common_credential_files[i]);
	return paths_expand(planner, cache, FIELD_EXCLUDE, &cache->excludes, error) &&
	       add_entries(planner, cache, error) &&
	       paths_expand(planner, cache, FIELD_CREDENTIAL_FILES, &cache->credential_files, error);
}

/* A build directory's own file names the project that it was configured from, on a line or in quotes. */
static bool names_project(const struct planner *planner, const char *file, const char *project)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (!files_read(planner, file, &content))
		return false;
	for (const char *at = buffer_text(&content); (at = strstr(at, project)); at++)
		if (at[strlen(project)] == '\n' || at[strlen(project)] == '"')
			return true;
	return false;
}

bool paths_cover(const struct strings *paths, const char *name)
{
	for (size_t i = 0; i < paths->count; i++)
		if (name_within(name, paths->items[i]))
			return true;
	return false;
}

void paths_add_found(const struct planner *planner, struct planned *cache)
{
	const char *marker = spec_text(cache->spec, FIELD_FOUND_BY), *work = planner->places.work.resolved;
	AUTO_FREE char *project = paths_directory(planner, cache->spec);
	CLEANUP(buffer_free) struct buffer wildcards = { 0 };

	for (int depth = 1; marker && depth <= DEEPEST_FOUND; depth++) {
		CLEANUP(strings_free) struct strings files = { 0 };

		buffer_printf(&wildcards, "*/");

		AUTO_FREE char *glob = text_printf("%s%s", buffer_text(&wildcards), marker);

		files_match(planner, work, glob, &files);
		for (size_t i = 0; i < files.count; i++) {
			const char *file = files.items[i];
			AUTO_FREE char *directory = text_copy_part(file, strlen(file) - strlen(marker) - 1);
			const char *name = path_within(directory, work);

			if (!paths_cover(&cache->paths, name) && !tracked_any_in(planner, directory) &&
			    names_project(planner, file, project))
				strings_add(&cache->paths, name);
		}
	}
}
