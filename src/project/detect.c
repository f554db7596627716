/* Finding which presets a project's files imply. presets.yml explains the signs. */
#include <string.h>
#include <strings.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/planner.h"

/* A file that has one of a preset's names. */
struct sign {
	const char *name;
	char *directory; /* Of the project that it points to. */
	bool counts_only_at_top;
	bool needs_text;
};

struct signs {
	struct sign *items;
	size_t count, capacity;
};

static void signs_free(struct signs *signs)
{
	for (size_t i = 0; i < signs->count; i++)
		free(signs->items[i].directory);
	free(signs->items);
}

static size_t depth_of(const char *name)
{
	size_t depth = 0;

	for (; *name; name++)
		depth += *name == '/';
	return depth;
}

/* If `name` ends in what one of `globs` matches, the directory before that, as a new string; or NULL. */
static char *match_end(const struct strings *globs, const char *name)
{
	for (size_t i = 0; i < globs->count; i++) {
		const char *end = name_leaf(name);

		for (size_t up = depth_of(globs->items[i]); up > 0 && end > name; up--) {
			const char *slash = memrchr(name, '/', (size_t)(end - 1 - name));

			end = slash ? slash + 1 : name;
		}
		if (pattern_match(globs->items[i], end))
			return end == name ? text_copy(".") : text_copy_part(name, (size_t)(end - 1 - name));
	}
	return NULL;
}

static int shallowest_first(const void *left, const void *right)
{
	const struct sign *a = left, *b = right;
	size_t a_depth = depth_of(a->name), b_depth = depth_of(b->name);

	return a_depth != b_depth ? (a_depth < b_depth ? -1 : 1) : strcmp(a->name, b->name);
}

static void find_signs(const struct planner *planner, const struct spec *head, struct signs *signs)
{
	static const enum field fields[] = { FIELD_DETECT, FIELD_DETECT_TOP, FIELD_OR_FILE };

	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i];

		for (size_t j = 0; j < COUNT_OF(fields); j++) {
			char *directory = match_end(spec_list(head, fields[j]), name);

			if (directory && !files_is_foreign(name))
				*array_add(signs) = (struct sign){ name, directory, fields[j] != FIELD_DETECT,
								   fields[j] != FIELD_OR_FILE };
			else
				free(directory);
		}
	}
	if (signs->count > 1)
		qsort(signs->items, signs->count, sizeof(*signs->items), shallowest_first);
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
	for (size_t i = 0; variables->count > 0 && i < planner->words.count; i++)
		if (strstr(planner->words.items[i], text))
			return true;
	return false;
}

static bool holds(const struct planner *planner, const struct spec *head, const struct sign *sign)
{
	const char *preset = spec_text(head, FIELD_PRESET);
	bool is_named = strings_have(planner->request.only, preset) || choose_command_names(planner, preset);

	if (!is_named && files_first(planner, sign->directory, spec_list(head, FIELD_UNLESS)))
		return false;
	return !sign->needs_text || is_named_by_agent(planner, head) ||
	       presets_file_qualifies(planner, head, sign->name);
}

static bool detect_preset(struct planner *planner, const struct config *preset, const struct specs *file,
			  struct error *error)
{
	CLEANUP(signs_free) struct signs signs = { 0 };
	CLEANUP(strings_free)
	struct strings projects = { 0 }; /* The directories that have the preset so far. */

	for (size_t i = 0; i < file->count; i++) {
		const char *used = spec_text(&file->items[i], FIELD_PRESET);

		if (used && strcasecmp(used, spec_text(&preset->head, FIELD_PRESET)) == 0)
			strings_add(&projects, spec_directory(&file->items[i]));
	}
	find_signs(planner, &preset->head, &signs);
	for (size_t i = 0; i < signs.count; i++) {
		const struct sign *sign = &signs.items[i];
		bool is_covered = sign->counts_only_at_top ? paths_cover(&projects, sign->directory)
							   : strings_have(&projects, sign->directory);
		CLEANUP(spec_free) struct spec use = { 0 };

		if (is_covered || !holds(planner, &preset->head, sign))
			continue;
		spec_set(&use, FIELD_DIRECTORY, sign->directory);
		strings_add(&use.causes, sign->name);
		strings_add(&projects, sign->directory);
		if (!presets_add(planner, preset, &use, error))
			return false;
	}
	return true;
}

bool detect_presets(struct planner *planner, const struct configs *presets, const struct specs *file,
		    struct error *error)
{
	if (!files_list(planner, error))
		return false;
	for (size_t i = 0; i < presets->count; i++)
		if (!detect_preset(planner, &presets->items[i], file, error))
			return false;
	return true;
}
