/*
 * Finding which presets a project's files imply. presets.yml explains the signs.
 *
 * A repository also holds projects that no job builds: examples, test data, the documentation's tools. Their
 * files look like any project's, so they are told apart by where they lie, and by whether the pipeline or the
 * command names them.
 */
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/pipeline.h"
#include "project/planner.h"

/* Past this many caches, further projects only join the shared ones, which leaves room for every preset's. */
#define MOST_OWN_CACHES (SPEC_MOST_CACHES / 2)

/* One name of a preset's `detect`, `detect-top` or `or-file`. */
struct rule {
	size_t preset; /* Its index. */
	enum field field;
	const char *glob;
	char first, last; /* Of any leaf that it matches; 0 where it has a wildcard. */
};

struct rules {
	struct rule *items;
	size_t count, capacity;
};

/* A file that meets a rule. */
struct sign {
	const char *name;
	char *directory; /* Of the project that it points to. */
	size_t preset;
	enum field field;
};

struct detection {
	struct planner *planner;
	struct pipeline pipeline;
	struct {
		struct sign *items;
		size_t count, capacity;
	} signs;
};

static void detection_free(struct detection *detection)
{
	for (size_t i = 0; i < detection->signs.count; i++)
		free(detection->signs.items[i].directory);
	free(detection->signs.items);
	pipeline_free(&detection->pipeline);
}

static size_t depth_of(const char *name)
{
	size_t depth = 0;

	for (; *name; name++)
		depth += *name == '/';
	return depth;
}

static char unless_wildcard(char byte)
{
	if (strchr("*?[]\\", byte))
		return '\0';
	return byte;
}

static void add_rules(struct rules *rules, const struct spec *head, size_t preset)
{
	static const enum field fields[] = { FIELD_DETECT, FIELD_DETECT_TOP, FIELD_OR_FILE };

	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		const struct strings *globs = spec_list(head, fields[i]);

		for (size_t j = 0; j < globs->count; j++) {
			const char *leaf = name_leaf(globs->items[j]);

			*array_add(rules) =
				(struct rule){ preset, fields[i], globs->items[j], unless_wildcard(*leaf),
					       unless_wildcard(leaf[strlen(leaf) - 1]) };
		}
	}
}

/* If `name` ends in what `glob` matches, the directory before that, as a new string; or NULL. */
static char *match_end(const char *glob, const char *name)
{
	const char *end = name_leaf(name);

	for (size_t up = depth_of(glob); up > 0 && end > name; up--) {
		const char *slash = memrchr(name, '/', (size_t)(end - 1 - name));

		end = slash ? slash + 1 : name;
	}
	if (!pattern_match(glob, end))
		return NULL;
	return end == name ? text_copy(".") : text_copy_part(name, (size_t)(end - 1 - name));
}

/* This runs for every file of every job, so two bytes rule out most pairs of a name and a glob. */
static void add_signs(struct detection *detection, const struct rules *rules, const char *name)
{
	const char *leaf = name_leaf(name);
	char first = *leaf, last = leaf[strlen(leaf) - 1];

	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		if ((rule->first && rule->first != first) || (rule->last && rule->last != last))
			continue;

		char *directory = match_end(rule->glob, name);

		if (directory)
			*array_add(&detection->signs) =
				(struct sign){ name, directory, rule->preset, rule->field };
	}
}

/* A project comes before those inside it, and its lock file before its other signs. */
static int outermost_first(const void *left, const void *right)
{
	const struct sign *a = left, *b = right;
	int by_directory = name_compare(a->directory, b->directory);
	bool is_a_top = strcmp(a->directory, ".") == 0, is_b_top = strcmp(b->directory, ".") == 0;
	size_t a_depth = depth_of(a->directory) + !is_a_top, b_depth = depth_of(b->directory) + !is_b_top;

	if (a_depth != b_depth)
		return a_depth < b_depth ? -1 : 1;
	if (by_directory != 0)
		return by_directory;
	return a->field != b->field ? (a->field < b->field ? -1 : 1) : strcmp(a->name, b->name);
}

static void find_signs(struct detection *detection, const struct configs *presets)
{
	const struct strings *files = &detection->planner->files;
	struct rules rules = { 0 };

	for (size_t i = 0; i < presets->count; i++)
		add_rules(&rules, &presets->items[i].head, i);
	for (size_t i = 0; i < files->count; i++)
		add_signs(detection, &rules, files->items[i]);
	free(rules.items);
	if (detection->signs.count > 1)
		qsort(detection->signs.items, detection->signs.count, sizeof(struct sign), outermost_first);
}

static bool is_sample_word(const char *word, size_t length)
{
	/* The words are also meant in the plural. */
	static const char *const globs[] = {
		"example*", "sample",      "demo",       "showcase",      "tutorial",    "quickstart",
		"snippet",  "exercise",    "playground", "sandbox",       "experiment*", "template",
		"starter",  "boilerplate", "skeleton",   "scaffold*",     "stub",        "test*",
		"*tests",   "e2e",         "spec",       "*fixture",      "bench*",      "perf",
		"fuzz*",    "contrib",     "doc",        "documentation", "extern",      "external",
		"deps",     "3rdparty",    "thirdparty", "vendored",
	};
	AUTO_FREE char *typed = text_copy_part(word, length);
	AUTO_FREE char *singular =
		text_copy_part(word, length - (tolower((unsigned char)word[length - 1]) == 's'));

	for (size_t i = 0; i < COUNT_OF(globs); i++)
		if (fnmatch(globs[i], typed, FNM_CASEFOLD) == 0 ||
		    fnmatch(globs[i], singular, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

/* Whether a word of the path says so, as in "examples/chat", "template-vue" or "Core.UnitTests". */
static bool holds_samples(const char *directory)
{
	for (const char *word = directory; *word;) {
		const unsigned char *bytes = (const unsigned char *)word;
		size_t length = 0;

		while (isalnum(bytes[length]) &&
		       !(length > 0 && isupper(bytes[length]) && islower(bytes[length - 1])))
			length++;
		if (length > 0 && is_sample_word(word, length))
			return true;
		word += length > 0 ? length : 1;
	}
	return strstr(directory, "{{");
}

static bool is_named_by_a_job(const struct detection *detection, const struct sign *sign)
{
	return pipeline_names(&detection->pipeline, sign->directory) ||
	       pipeline_names(&detection->pipeline, sign->name);
}

static bool may_be_built(const struct detection *detection, const struct sign *sign)
{
	AUTO_FREE char *inside = text_printf("%s/", sign->directory);

	if (strcmp(sign->directory, ".") == 0)
		return true;
	return !files_is_foreign(inside) &&
	       (!holds_samples(sign->directory) || is_named_by_a_job(detection, sign));
}

/* A lock file speaks for its own directory. Any other sign may be a member of a workspace further up. */
static bool belongs_to_another_tool(const struct planner *planner, const struct spec *head,
				    const struct sign *sign)
{
	const char *preset = spec_text(head, FIELD_PRESET);
	const struct strings *rivals = spec_list(head, FIELD_UNLESS);
	AUTO_FREE char *directory = text_copy(sign->directory);

	if (strings_have(planner->request.only, preset) || choose_command_names(planner, preset))
		return false;
	if (sign->field == FIELD_DETECT)
		return files_first(planner, directory, rivals);
	for (char *slash = directory + strlen(directory); slash; slash = strrchr(directory, '/')) {
		*slash = '\0';
		if (files_first(planner, directory, rivals))
			return true;
	}
	return files_first(planner, ".", rivals);
}

static bool is_named_by_agent(const struct spec *head)
{
	const struct strings *variables = spec_list(head, FIELD_OR_NAMED_IN);

	for (size_t i = 0; i < variables->count; i++) {
		const char *value = getenv(variables->items[i]);
		AUTO_FREE char *setting =
			value && *value ? text_printf("%s=%s", variables->items[i], value) : NULL;

		if (setting && pipeline_has_phrase(setting, spec_text(head, FIELD_PRESET)))
			return true;
	}
	return false;
}

static bool holds(const struct detection *detection, const struct spec *head, const struct sign *sign)
{
	const struct planner *planner = detection->planner;

	if (!may_be_built(detection, sign) || belongs_to_another_tool(planner, head, sign))
		return false;
	return sign->field == FIELD_OR_FILE || is_named_by_agent(head) ||
	       presets_file_qualifies(planner, head, sign->name);
}

/* Whether there is a pipeline, and it has not a word about this directory. */
static bool is_unheard_of(const struct detection *detection, const struct sign *sign)
{
	return detection->pipeline.has_files && !is_named_by_a_job(detection, sign) &&
	       !pipeline_mentions(&detection->pipeline, sign->directory);
}

/* Adds a preset that no file implies, if a job runs its tool all the same. */
static bool detect_by_name(const struct detection *detection, const struct config *preset,
			   struct error *error)
{
	const struct strings *phrases = spec_list(&preset->head, FIELD_NAMED_BY);
	CLEANUP(spec_free) struct spec use = { .is_only_named = true };

	for (size_t i = 0; i < phrases->count; i++) {
		if (pipeline_mentions(&detection->pipeline, phrases->items[i])) {
			strings_addf(&use.causes, "'%s' among the job's steps", phrases->items[i]);
			return presets_add(detection->planner, preset, &use, error);
		}
	}
	return true;
}

static bool detect_preset(const struct detection *detection, const struct configs *presets, size_t index,
			  const struct specs *file, struct error *error)
{
	const struct config *preset = &presets->items[index];
	CLEANUP(strings_free)
	struct strings projects = { 0 }; /* The directories that have the preset so far. */

	for (size_t i = 0; i < file->count; i++) {
		const char *used = spec_text(&file->items[i], FIELD_PRESET);

		if (used && strcasecmp(used, spec_text(&preset->head, FIELD_PRESET)) == 0)
			strings_add(&projects, spec_directory(&file->items[i]));
	}
	for (size_t i = 0; i < detection->signs.count; i++) {
		const struct sign *sign = &detection->signs.items[i];
		CLEANUP(spec_free) struct spec use = { 0 };

		if (sign->preset != index || strings_have(&projects, sign->directory))
			continue;

		bool is_nested = paths_cover(&projects, sign->directory);

		if ((is_nested && sign->field != FIELD_DETECT) || !holds(detection, &preset->head, sign))
			continue;

		bool is_one_too_many = detection->planner->specs.count >= MOST_OWN_CACHES &&
				       strcmp(sign->directory, ".") != 0;

		if (is_one_too_many || (is_nested && is_unheard_of(detection, sign)))
			spec_set(&use, FIELD_SHARED, "true");
		spec_set(&use, FIELD_DIRECTORY, sign->directory);
		strings_add(&use.causes, sign->name);
		strings_add(&projects, sign->directory);
		if (!presets_add(detection->planner, preset, &use, error))
			return false;
	}
	return projects.count > 0 || detect_by_name(detection, preset, error);
}

bool detect_presets(struct planner *planner, const struct configs *presets, const struct specs *file,
		    struct error *error)
{
	CLEANUP(detection_free) struct detection detection = { .planner = planner };

	if (!files_list(planner, error) || !pipeline_read(planner, &detection.pipeline, error))
		return false;
	find_signs(&detection, presets);
	for (size_t i = 0; i < presets->count; i++)
		if (!detect_preset(&detection, presets, i, file, error))
			return false;
	return true;
}
