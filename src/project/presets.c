/* Turning the use of a preset into the specs of its caches. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/text/suggest.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/config/config.h"
#include "project/planner.h"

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

/*
 * Adds what the user's entry says to a cache of the preset, which may have been made for another directory.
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

/* A cache that would have nothing to hold would never be a hit. */
static bool is_needed(const struct project *project, const struct spec *model, bool *needed,
		      struct error *error)
{
	const char *directory = spec_directory(project->use), *overruling, *deciding;

	if (!files_first(project->planner, directory, spec_list(model, FIELD_UNLESS), &overruling, error) ||
	    !files_first(project->planner, directory, spec_list(model, FIELD_IF_FILE), &deciding, error))
		return false;
	*needed = !overruling && !model->fields[FIELD_IF_FILE].given;
	if (overruling || !deciding)
		return true;
	return files_hold(project->planner, directory, deciding, spec_list(model, FIELD_IF_TEXT), needed,
			  error);
}

/* Keeps those of a preset's guesses that git ignores, and takes the cache back if that leaves none. */
static bool settle_guesses(const struct project *project, struct specs *specs, struct error *error)
{
	struct spec *spec = &specs->items[specs->count - 1];

	if (!tracked_keep_ignored(project->planner, spec, error))
		return false;
	if (spec_text(spec, FIELD_PATHS))
		return true;
	spec_free(spec);
	specs->count--;
	return !project->use->line ||
	       config_blame(error, project->planner->plan->file, project->use->line,
			    "this preset needs 'paths' here, since git ignores no directory that it knows");
}

bool presets_add(struct planner *planner, const struct config *preset, const struct spec *use,
		 struct specs *specs, struct error *error)
{
	const struct project project = { planner, preset, use };
	char *group = name_group(&project, specs);
	bool ok = group || fail_memory(error);

	for (size_t i = 0; ok && i < preset->caches.count; i++) {
		const struct spec *model = &preset->caches.items[i];
		bool has_guesses =
			spec_switch(model, FIELD_GUESSED, false) && !use->fields[FIELD_PATHS].given;
		bool needed;

		ok = is_needed(&project, model, &needed, error);
		if (ok && needed)
			ok = add_cache(&project, model, group, specs) || fail_memory(error);
		if (ok && needed && has_guesses)
			ok = settle_guesses(&project, specs, error);
	}
	if (ok && specs->count > SPEC_MOST_CACHES)
		ok = fail(error, ERROR_FAILED,
			  "the project has more than %d caches (list those that matter in " PLAN_FILE ")",
			  SPEC_MOST_CACHES);
	free(group);
	return ok;
}

bool presets_load(struct configs *presets, struct error *error)
{
	return config_parse_presets(presets_text, presets, error);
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
	struct configs presets = { 0 };
	const struct config *preset = NULL;
	bool ok = presets_load(&presets, error);

	for (size_t i = 0; ok && i < presets.count; i++)
		if (strcasecmp(spec_text(&presets.items[i].head, FIELD_PRESET),
			       spec_text(use, FIELD_PRESET)) == 0)
			preset = &presets.items[i];
	if (ok)
		ok = preset ? presets_add(planner, preset, use, specs, error)
			    : fail_unknown(planner, &presets, use, error);
	configs_free(&presets);
	return ok;
}
