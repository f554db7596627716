/* Finding which presets a project's files imply. presets.yml explains the signs. */
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

static bool matches_any(const struct strings *globs, const char *leaf)
{
	for (size_t i = 0; i < globs->count; i++)
		if (pattern_match(globs->items[i], leaf))
			return true;
	return false;
}

static bool is_named_by_agent(const struct planner *planner, const struct spec *head)
{
	const struct strings *variables = spec_list(head, FIELD_OR_NAMED_IN);
	const char *text = spec_text(head, FIELD_IF_TEXT);

	for (size_t i = 0; i < variables->count; i++) {
		const char *value = getenv(variables->items[i]);

		if (value && *value && (strstr(value, text) || strcasestr(variables->items[i], text)))
			return true;
	}
	for (char **word = planner->request->command; variables->count > 0 && word && *word; word++)
		if (strstr(*word, text))
			return true;
	return false;
}

/* Whether the file `leaf`, which has one of the preset's names, is a sign of it. */
static bool is_sign(const struct planner *planner, const struct spec *head, const char *directory,
		    const char *leaf, bool *found, struct error *error)
{
	const char *overruling;

	*found = false;
	if (!files_first(planner, directory, spec_list(head, FIELD_UNLESS), &overruling, error))
		return false;
	if (overruling)
		return true;
	*found = is_named_by_agent(planner, head);
	return *found || files_hold(planner, directory, leaf, spec_list(head, FIELD_IF_TEXT), found, error);
}

static bool is_covered(const struct strings *directories, const char *directory, bool by_any_above)
{
	for (size_t i = 0; by_any_above && i < directories->count; i++)
		if (name_within(directory, directories->items[i]))
			return true;
	return spec_list_has(directories, directory);
}

/* `directories` has those where the preset was detected so far. */
static bool consider(struct planner *planner, const struct config *preset, const char *name,
		     struct strings *directories, struct specs *specs, struct error *error)
{
	const char *leaf = name_leaf(name);
	char *directory = leaf == name ? strdup(".") : strndup(name, (size_t)(leaf - name - 1));
	bool only_top = !matches_any(spec_list(&preset->head, FIELD_DETECT), leaf), found = false;
	struct spec use = { 0 };
	bool ok = directory || fail_memory(error);

	if (ok && !is_covered(directories, directory, only_top))
		ok = is_sign(planner, &preset->head, directory, leaf, &found, error);
	if (ok && found) {
		ok = (spec_set(&use, FIELD_DIRECTORY, directory) && strings_add(&use.causes, name) &&
		      strings_add(directories, directory)) ||
		     fail_memory(error);
		ok = ok && presets_add(planner, preset, &use, specs, error);
	}
	spec_free(&use);
	free(directory);
	return ok;
}

static size_t depth_of(const char *name)
{
	size_t depth = 0;

	for (; *name; name++)
		depth += *name == '/';
	return depth;
}

static int shallowest_first(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;

	return depth_of(a) != depth_of(b) ? (depth_of(a) < depth_of(b) ? -1 : 1) : strcmp(a, b);
}

static bool detect_preset(struct planner *planner, const struct config *preset, struct specs *specs,
			  struct error *error)
{
	struct strings signs = { 0 }, directories = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < planner->files.count; i++) {
		const char *name = planner->files.items[i], *leaf = name_leaf(name);
		bool has_name = matches_any(spec_list(&preset->head, FIELD_DETECT), leaf) ||
				matches_any(spec_list(&preset->head, FIELD_DETECT_TOP), leaf);

		if (has_name && !files_is_foreign(name))
			ok = strings_add(&signs, name) || fail_memory(error);
	}
	if (signs.count > 1)
		qsort((void *)signs.items, signs.count, sizeof(*signs.items), shallowest_first);
	for (size_t i = 0; ok && i < signs.count; i++)
		ok = consider(planner, preset, signs.items[i], &directories, specs, error);
	strings_free(&directories);
	strings_free(&signs);
	return ok;
}

bool detect_presets(struct planner *planner, struct specs *specs, struct error *error)
{
	struct configs presets = { 0 };
	bool ok = files_list(planner, error) && presets_load(&presets, error);

	for (size_t i = 0; ok && i < presets.count; i++)
		ok = detect_preset(planner, &presets.items[i], specs, error);
	configs_free(&presets);
	return ok;
}
