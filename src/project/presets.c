/* Finding which presets a project uses, and turning each into the specs of its caches. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/suggest.h"
#include "cachepipe/base/textfile.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/config.h"
#include "project/planner.h"

#define LARGEST_LOCK_FILE (256 * MIB)

/* Leaves room for the preset's name before it, and for a cache's after. */
#define LONGEST_DIRECTORY_SLUG 32

__asm__(".pushsection .rodata\n"
	"presets_text: .incbin \"src/project/presets.yml\"\n"
	".byte 0\n"
	".popsection");
extern const char presets_text[] __attribute__((visibility("hidden")));

/* One preset in one directory. */
struct project {
	struct planner *planner;
	const struct config *preset;
	const struct spec *use; /* What the user's file says of it, or would. */
};

/* Whether the file is there, and unless `text` is NULL holds it. One that cannot be read holds nothing. */
static bool holds(const struct planner *planner, const char *directory, const char *leaf, const char *text,
		  bool *found, struct error *error)
{
	char *path = text_printf("%s/%s/%s", planner->places.work.resolved, directory, leaf);
	struct buffer content = { 0 };
	bool ok = path != NULL;

	*found = ok && access(path, F_OK) == 0;
	if (*found && text) {
		bool is_read = textfile_read(path, LARGEST_LOCK_FILE, &content);

		ok = is_read || errno != ENOMEM;
		*found = is_read && memmem(buffer_text(&content), content.size, text, strlen(text));
	}
	buffer_free(&content);
	free(path);
	return ok || fail_memory(error);
}

static bool any_holds(const struct planner *planner, const char *directory, const struct strings *leaves,
		      const char *text, bool *found, struct error *error)
{
	*found = false;
	for (size_t i = 0; i < leaves->count && !*found; i++)
		if (!holds(planner, directory, leaves->items[i], text, found, error))
			return false;
	return true;
}

static bool is_taken(const struct specs *specs, const char *group)
{
	for (size_t i = 0; i < specs->count; i++)
		if (spec_list_has(&specs->items[i].groups, group))
			return true;
	return false;
}

/* "cargo", or for services/api "cargo-services-api". A new string, or NULL. */
static char *name_group(const struct project *project, const struct specs *specs)
{
	const char *preset = spec_text(&project->preset->head, FIELD_PRESET),
		   *directory = spec_directory(project->use);
	size_t length = strlen(directory);

	if (spec_text(project->use, FIELD_NAME))
		return strdup(spec_text(project->use, FIELD_NAME));
	if (strcmp(directory, ".") == 0)
		return strdup(preset);

	char *name = text_printf(
		"%s-%s", preset,
		directory + (length > LONGEST_DIRECTORY_SLUG ? length - LONGEST_DIRECTORY_SLUG : 0));

	for (char *at = name; at && *at; at++)
		*at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '-';
	if (name && is_taken(specs, name)) {
		char *plain = name;

		name = text_printf("%s-%04x", plain, (unsigned)(name_hash(directory, length, 0) & 0xffff));
		free(plain);
	}
	return name;
}

/* The way from one directory of the project to a file or a "!RULE" of another. */
static bool add_from_afar(struct strings *list, const char *from, const char *to, const char *text)
{
	bool is_rule = *text == '!';
	struct buffer way = { 0 };
	bool ok = true;

	if (strcmp(from, to) == 0 || (is_rule && !text_starts_with(text, "!./")))
		return spec_add_once(list, text);
	for (const char *rest = from; ok && rest && strcmp(from, ".") != 0; rest = strchr(rest + 1, '/'))
		ok = buffer_printf(&way, "../");

	char *quoted = pattern_quote(to, strlen(to));

	ok = ok && quoted &&
	     strings_addf(list, "%s%s%s/%s", is_rule ? "!" : "", buffer_text(&way), quoted, text + is_rule);
	free(quoted);
	buffer_free(&way);
	return ok;
}

/* Adds what the user's entry says to a cache of the preset, which may have been made for another directory.
 */
static bool apply_use(const struct project *project, struct spec *spec, bool is_last)
{
	static const enum field added[] = { FIELD_TOOLS, FIELD_OPTIONAL_TOOLS, FIELD_ENV };
	static const enum field hashed[] = { FIELD_FILES, FIELD_OPTIONAL_FILES };
	static const enum field replaced[] = { FIELD_FRESH_EVERY, FIELD_PATHS, FIELD_SOURCES };
	const struct spec *use = project->use;
	bool ok = true;

	for (size_t i = 0; ok && i < COUNT_OF(added); i++)
		ok = spec_append(spec, added[i], &use->fields[added[i]]);
	for (size_t i = 0; i < COUNT_OF(hashed); i++) {
		const struct setting *files = &use->fields[hashed[i]];

		if (files->given)
			spec->fields[hashed[i]].line = files->line;
		for (size_t j = 0; ok && j < files->values.count; j++)
			ok = add_from_afar(&spec->fields[hashed[i]].values, spec_directory(spec),
					   spec_directory(use), files->values.items[j]);
	}
	for (size_t i = 0; ok && i < COUNT_OF(replaced); i++) {
		if (use->fields[replaced[i]].given && (is_last || replaced[i] == FIELD_FRESH_EVERY)) {
			strings_free(&spec->fields[replaced[i]].values);
			ok = spec_append(spec, replaced[i], &use->fields[replaced[i]]);
		}
	}
	return ok;
}

static struct spec *find_shared(struct specs *specs, const char *name)
{
	for (size_t i = 0; i < specs->count; i++)
		if (spec_switch(&specs->items[i], FIELD_SHARED, false) &&
		    strcmp(spec_text(&specs->items[i], FIELD_NAME), name) == 0)
			return &specs->items[i];
	return NULL;
}

/* All but the files, which `add_cache` adds for each project. */
static struct spec *copy_model(const struct project *project, const struct spec *model, const char *name,
			       struct specs *specs)
{
	struct spec *spec = specs_add(specs);
	bool ok = spec != NULL;

	for (enum field field = 0; ok && field < FIELD_COUNT; field++)
		if (field != FIELD_OPTIONAL_FILES)
			ok = spec_append(spec, field, &model->fields[field]);
	ok = ok && spec_set(spec, FIELD_NAME, name) &&
	     spec_set(spec, FIELD_KIND, spec_kinds[spec_kind(model)]);
	if (ok && strcmp(spec_directory(project->use), ".") != 0)
		ok = spec_set(spec, FIELD_DIRECTORY, spec_directory(project->use));
	if (ok)
		spec->line = project->use->line;
	return ok ? spec : NULL;
}

/* False if out of memory. */
static bool add_cache(const struct project *project, const struct spec *model, const char *group,
		      struct specs *specs)
{
	const struct specs *models = &project->preset->caches;
	const struct strings *files = spec_list(model, FIELD_OPTIONAL_FILES), *causes = &project->use->causes;
	const char *preset = spec_text(&project->preset->head, FIELD_PRESET),
		   *suffix = spec_text(model, FIELD_NAME);
	bool is_last = model == &models->items[models->count - 1];
	bool has_own_paths = is_last && project->use->fields[FIELD_PATHS].given;
	bool is_shared = spec_switch(model, FIELD_SHARED, false) && !has_own_paths;
	bool is_alone = models->count == 1 && spec_text(project->use, FIELD_NAME);
	char *name = text_printf("%s%s%s", is_shared && !is_alone ? preset : group, suffix ? "-" : "",
				 suffix ? suffix : "");
	struct spec *spec = name && is_shared ? find_shared(specs, name) : NULL;

	if (name && !spec)
		spec = copy_model(project, model, name, specs);
	free(name);

	bool ok = spec && spec_add_once(&spec->groups, preset) && spec_add_once(&spec->groups, group);

	for (size_t i = 0; ok && i < causes->count; i++)
		ok = strings_add(&spec->causes, causes->items[i]);
	for (size_t i = 0; ok && i < files->count; i++)
		ok = add_from_afar(&spec->fields[FIELD_OPTIONAL_FILES].values, spec_directory(spec),
				   spec_directory(project->use), files->items[i]);
	return ok && apply_use(project, spec, is_last);
}

static bool add_project(const struct project *project, struct specs *specs, struct error *error)
{
	char *group = name_group(project, specs);
	bool ok = group || fail_memory(error);

	for (size_t i = 0; ok && i < project->preset->caches.count; i++) {
		const struct spec *model = &project->preset->caches.items[i];
		bool is_needed = true;

		if (model->fields[FIELD_IF_FILE].given)
			ok = any_holds(project->planner, spec_directory(project->use),
				       spec_list(model, FIELD_IF_FILE), spec_text(model, FIELD_IF_TEXT),
				       &is_needed, error);
		if (ok && is_needed)
			ok = add_cache(project, model, group, specs) || fail_memory(error);
	}
	if (ok && specs->count > SPEC_MOST_CACHES)
		ok = fail(error, ERROR_FAILED,
			  "the project has more than %d caches (list those that matter in " PLAN_FILE ")",
			  SPEC_MOST_CACHES);
	free(group);
	return ok;
}

static bool fail_unknown(const struct planner *planner, const struct configs *presets, const struct spec *use,
			 struct error *error)
{
	const char *typed = spec_text(use, FIELD_PRESET);
	struct suggestion suggestion = { .typed = typed, .length = strlen(typed) };
	unsigned line = use->fields[FIELD_PRESET].line;
	struct buffer names = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < presets->count; i++) {
		suggest_consider(&suggestion, spec_text(&presets->items[i].head, FIELD_PRESET));
		ok = buffer_printf(&names, " %s", spec_text(&presets->items[i].head, FIELD_PRESET));
	}
	if (suggestion.best)
		config_blame(error, planner->plan->file, line, "unknown preset '%s' (did you mean '%s'?)",
			     typed, suggestion.best);
	else
		config_blame(error, planner->plan->file, line, "unknown preset '%s' (choose from:%s)", typed,
			     buffer_text(&names));
	buffer_free(&names);
	return ok ? false : fail_memory(error);
}

bool presets_use(struct planner *planner, const struct spec *use, struct specs *specs, struct error *error)
{
	struct project project = { .planner = planner, .use = use };
	struct configs presets = { 0 };
	bool ok = config_parse_presets(presets_text, &presets, error);

	for (size_t i = 0; ok && i < presets.count; i++)
		if (strcmp(spec_text(&presets.items[i].head, FIELD_PRESET), spec_text(use, FIELD_PRESET)) ==
		    0)
			project.preset = &presets.items[i];
	if (ok)
		ok = project.preset ? add_project(&project, specs, error)
				    : fail_unknown(planner, &presets, use, error);
	configs_free(&presets);
	return ok;
}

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
	bool overruled;

	*found = false;
	if (!any_holds(planner, directory, spec_list(head, FIELD_UNLESS), NULL, &overruled, error))
		return false;
	if (overruled)
		return true;
	*found = is_named_by_agent(planner, head);
	return *found || holds(planner, directory, leaf, spec_text(head, FIELD_IF_TEXT), found, error);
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
		ok = ok && add_project(&(struct project){ planner, preset, &use }, specs, error);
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

bool presets_detect(struct planner *planner, struct specs *specs, struct error *error)
{
	struct configs presets = { 0 };
	bool ok = files_list(planner, error) && config_parse_presets(presets_text, &presets, error);

	for (size_t i = 0; ok && i < presets.count; i++)
		ok = detect_preset(planner, &presets.items[i], specs, error);
	configs_free(&presets);
	return ok;
}
