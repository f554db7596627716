#include "cachepipe/fs/path/place.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/number.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"

static bool find_anchor(struct anchor *anchor, const char *path)
{
	AUTO_FREE char *absolute = path_absolute(path);

	anchor->resolved = absolute ? path_resolve(absolute) : NULL;
	if (!anchor->resolved)
		return false;
	anchor->given = path_normal(absolute);
	return true;
}

bool places_find(struct places *places, const char *directory, struct error *error)
{
	const char *home = home_directory();

	*places = (struct places){ 0 };
	if (!find_anchor(&places->work, directory))
		return fail_errno(error, "cannot find the working directory '%s'", directory);

	/* A home that cannot be reached matters only to a PATH that lies in it, which will then say so. */
	if (home && !find_anchor(&places->home, home))
		places->home = (struct anchor){ .given = path_normal(home), .resolved = path_normal(home) };
	return true;
}

void places_free(struct places *places)
{
	free(places->work.given);
	free(places->work.resolved);
	free(places->home.given);
	free(places->home.resolved);
	*places = (struct places){ 0 };
}

static const char *within_anchor(const char *path, const struct anchor *anchor)
{
	const char *rest = anchor->given ? path_within(path, anchor->given) : NULL;

	return rest || !anchor->given ? rest : path_within(path, anchor->resolved);
}

/* A container's working or home directory may be the root, which says nothing of what lies in it. */
static const char *within_own(const char *typed, const struct anchor *anchor)
{
	return typed[0] == '/' && anchor->given && anchor->given[1] != '\0' ? within_anchor(typed, anchor)
									    : NULL;
}

char *places_portable(const struct places *places, const char *typed)
{
	const char *in_work = within_own(typed, &places->work), *in_home = within_own(typed, &places->home);

	if (in_work)
		return text_copy(in_work + strspn(in_work, "/"));
	return in_home ? text_printf("~/%s", in_home) : text_copy(typed);
}

static void add_name(struct strings *names, const char *anchor, const char *rest)
{
	if (rest)
		*array_add(names) = name_join(anchor, rest);
}

static size_t distance(const char *rest)
{
	return !rest ? SIZE_MAX : strcmp(rest, ".") == 0 ? 0 : strlen(rest);
}

static void add_absolute(const struct places *places, const char *path, struct strings *names)
{
	const char *in_work = within_anchor(path, &places->work),
		   *in_home = within_anchor(path, &places->home);
	bool work_first = distance(in_work) < distance(in_home);

	add_name(names, ".", work_first ? in_work : NULL);
	add_name(names, NAME_HOME, in_home);
	add_name(names, ".", work_first ? NULL : in_work);
	*array_add(names) = name_join(NAME_ROOT, path_within(path, "/")); /* Every path has this name. */
}

static void add_relative(const struct places *places, const char *normal, const char *path,
			 struct strings *names)
{
	const char *rest = normal, *in_work = path_within(path, places->work.resolved);
	unsigned levels = 0;

	if (in_work) {
		add_name(names, ".", in_work);
		add_absolute(places, path, names);
		return;
	}
	for (const char *next; (next = name_within(rest, "..")); rest = next)
		levels++;

	AUTO_FREE char *anchor = text_printf(NAME_UP "/%u", levels);

	add_name(names, anchor, rest);
	add_absolute(places, path, names);
}

static bool starts_at_home(const char *typed)
{
	return typed[0] == '~' && (typed[1] == '\0' || typed[1] == '/');
}

bool places_names(const struct places *places, const char *typed, struct strings *names, struct error *error)
{
	bool at_home = starts_at_home(typed), absolute = at_home || typed[0] == '/';

	if (typed[0] == '\0')
		return fail(error, ERROR_USAGE, "a PATH is empty (is a variable unset?)");
	if (at_home && !places->home.given)
		return fail(error, ERROR_USAGE, "cannot expand '%s': HOME is not set", typed);

	const char *start = at_home ? places->home.given : absolute ? "" : places->work.resolved;
	AUTO_FREE char *joined = text_printf("%s/%s", start, typed + at_home);
	AUTO_FREE char *path = path_normal(joined);
	AUTO_FREE char *normal = path_normal(typed);
	const char *in_work = within_anchor(path, &places->work);

	if (in_work && name_is_reserved(in_work))
		return fail(error, ERROR_USAGE, "the PATH '%s' has a name that archives reserve", typed);
	if (absolute)
		add_absolute(places, path, names);
	else
		add_relative(places, normal, path, names);
	return true;
}

/* The directory `*rest` levels above the working one; `*rest` moves past the number. */
static char *climb(const struct places *places, const char **rest)
{
	char *end, *path = text_copy(places->work.resolved);
	unsigned long levels = strtoul(*rest, &end, 10);

	while (levels-- > 0 && path[1] != '\0')
		path_to_parent(path);
	end = strchrnul(end, '/');
	*rest = *end != '\0' ? end + 1 : ".";
	return path;
}

char *places_path(const struct places *places, const char *name, struct error *error)
{
	const char *rest;

	if ((rest = name_within(name, NAME_HOME))) {
		if (places->home.resolved)
			return name_join(places->home.resolved, rest);
		error_set(error, ERROR_USAGE, "cannot find '~/%s': HOME is not set", rest);
		return NULL;
	}
	if ((rest = name_within(name, NAME_ROOT)))
		return name_join("/", rest);
	if ((rest = name_within(name, NAME_UP))) {
		AUTO_FREE char *above = climb(places, &rest);

		return name_join(above, rest);
	}
	return name_join(places->work.resolved, name);
}

char *places_glob_top(const char *glob)
{
	char *top = text_copy(glob);

	while (pattern_is_glob(top) || strchr(top, '\\')) {
		char *slash = strrchr(top, '/');

		if (slash)
			*slash = '\0';
		else
			memcpy(top, ".", 2);
	}
	return top;
}

static bool add_anchor(const struct places *places, const char *typed, struct strings *anchors,
		       struct error *error)
{
	CLEANUP(strings_free) struct strings names = { 0 };

	if (!places_names(places, typed, &names, error))
		return false;

	size_t length = name_anchor_length(names.items[0]);
	AUTO_FREE char *anchor = length > 0 ? text_copy_part(names.items[0], length) : text_copy(".");

	strings_add_once(anchors, anchor);
	return true;
}

/* An exclude that is spelled as a path. */
struct spelled_rule {
	const char *line; /* As typed. */
	const char *path;
	size_t glob_length; /* Of the end of `path` that was typed. Before that, nothing is a wildcard. */
};

/* Adds the line that names the rule's path under an anchor, if it lies there. */
static bool add_under(const struct places *places, const char *anchor, const struct spelled_rule *rule,
		      struct strings *lines, struct error *error)
{
	AUTO_FREE char *top = places_path(places, anchor, error);
	const char *rest = top ? path_within(rule->path, top) : NULL;

	if (!rest)
		return top != NULL;

	AUTO_FREE char *glob = pattern_quote(rest, strlen(rest) - least(strlen(rest), rule->glob_length));
	AUTO_FREE char *name = name_join(anchor, glob);

	strings_addf(lines, "%s/%s%s", rule->line[0] == '!' ? "!" : "", name,
		     text_ends_with(rule->line, "/") ? "/" : "");
	return true;
}

/* An exclude that is spelled as a path means that path, under whichever anchor the PATH around it has. */
static bool add_spelled(const struct places *places, const struct strings *anchors_of_paths, const char *line,
			struct strings *lines, struct error *error)
{
	const char *typed = line + (line[0] == '!');
	CLEANUP(strings_free) struct strings names = { 0 };
	CLEANUP(strings_free) struct strings anchors = { 0 };

	if (!places_names(places, typed, &names, error) || !add_anchor(places, typed, &anchors, error))
		return false;

	AUTO_FREE char *path = places_path(places, names.items[0], error);
	const struct spelled_rule rule = { line, path,
					   strlen(names.items[0]) - name_anchor_length(names.items[0]) };
	bool ok = path != NULL;

	for (size_t i = 0; i < anchors_of_paths->count; i++)
		strings_add_once(&anchors, anchors_of_paths->items[i]);
	for (size_t i = 0; ok && i < anchors.count; i++)
		ok = add_under(places, anchors.items[i], &rule, lines, error);
	return ok;
}

bool places_excludes(const struct places *places, const struct strings *paths, const struct strings *typed,
		     struct strings *lines, struct error *error)
{
	CLEANUP(strings_free) struct strings anchors = { 0 };

	for (size_t i = 0; typed->count > 0 && i < paths->count; i++)
		if (!add_anchor(places, paths->items[i], &anchors, error))
			return false;
	for (size_t i = 0; i < typed->count; i++) {
		const char *line = typed->items[i], *rule = line + (line[0] == '!');
		bool is_path = text_starts_with(rule, "~/") || text_starts_with(rule, "./") ||
			       text_starts_with(rule, "../");

		/* A leading slash may mean the root, or as in gitignore the working directory. */
		if ((is_path || rule[0] == '/') && !add_spelled(places, &anchors, line, lines, error))
			return false;
		if (!is_path)
			strings_addf(lines, "%s%s", line[0] == '#' ? "\\" : "", line);
	}
	return true;
}
