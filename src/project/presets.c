/* Turning the use of a preset into the specs of its caches. presets.yml explains the fields. */
#include <ctype.h>
#include <regex.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/text/suggest.h"
#include "cachepipe/fs/path/pattern.h"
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
	const char *group;      /* The start of its caches' names. */
};

static bool is_taken(const struct specs *specs, const char *group)
{
	for (size_t i = 0; i < specs->count; i++)
		if (strings_have(&specs->items[i].groups, group))
			return true;
	return false;
}

/* "cargo", or for services/api "cargo-services-api", as a new string. */
static char *name_group(const struct specs *specs, const char *preset, const struct spec *use)
{
	const char *directory = spec_directory(use);
	size_t length = strlen(directory);

	if (spec_text(use, FIELD_NAME))
		return text_copy(spec_text(use, FIELD_NAME));
	if (strcmp(directory, ".") == 0)
		return text_copy(preset);

	AUTO_FREE char *name = text_printf(
		"%s-%s", preset,
		directory + (length > LONGEST_DIRECTORY_SLUG ? length - LONGEST_DIRECTORY_SLUG : 0));

	for (char *at = name; *at; at++)
		*at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '-';
	if (is_taken(specs, name))
		return text_printf("%s-%04x", name, (unsigned)(name_hash(directory, length, 0) & 0xffff));
	return text_copy(name);
}

/* Adds a project's files to a cache that may have been made for another project's directory. */
static void add_files(struct spec *spec, enum field field, const struct setting *files, const char *directory)
{
	const char *from = spec_directory(spec);
	AUTO_FREE char *quoted = pattern_quote(directory, strlen(directory));
	AUTO_FREE char *way_up = paths_way_up(from);

	if (files->line)
		spec->fields[field].line = files->line;
	for (size_t i = 0; i < files->values.count; i++) {
		const char *text = files->values.items[i];
		bool is_rule = *text == '!';
		bool is_relative = is_rule ? text_starts_with(text, "!./") : !strchr("/~$", *text);

		if (is_relative && strcmp(from, directory) != 0)
			strings_addf(&spec->fields[field].values, "%s%s/%s/%s", is_rule ? "!" : "", way_up,
				     quoted, text + is_rule);
		else
			strings_add_once(&spec->fields[field].values, text);
	}
}

static void replace_field(struct spec *spec, const struct spec *use, enum field field)
{
	if (!use->fields[field].given)
		return;
	strings_free(&spec->fields[field].values);
	spec_append(spec, field, &use->fields[field]);
}

/* The fields whose paths start at each project's own directory, also in a cache that projects share. */
static bool is_per_project(enum field field)
{
	return field == FIELD_FILES || field == FIELD_OPTIONAL_FILES || field == FIELD_CONFIG_FILES ||
	       field == FIELD_CREDENTIAL_FILES;
}

/* Adds what the user's entry says to one of the preset's caches. */
static void apply_use(const struct spec *use, struct spec *spec, bool takes_paths)
{
	static const enum field added[] = { FIELD_EXCLUDE, FIELD_TOOLS, FIELD_OPTIONAL_TOOLS, FIELD_ENV };
	struct setting *variables = &spec->fields[FIELD_SET_ENV];
	struct setting presets_variables = *variables;

	for (size_t i = 0; i < COUNT_OF(added); i++)
		spec_append(spec, added[i], &use->fields[added[i]]);

	/* The first value of a variable counts, so the user's go first. */
	*variables = (struct setting){ 0 };
	spec_append(spec, FIELD_SET_ENV, &use->fields[FIELD_SET_ENV]);
	spec_append(spec, FIELD_SET_ENV, &presets_variables);
	strings_free(&presets_variables.values);

	replace_field(spec, use, FIELD_FRESH_EVERY);
	if (spec_text(spec, FIELD_ENTRIES))
		replace_field(spec, use, FIELD_KEEP_UNUSED);
	if (takes_paths && spec_kind(spec) == KIND_OUTPUTS)
		replace_field(spec, use, FIELD_SOURCES);
	if (takes_paths && use->fields[FIELD_PATHS].given) {
		replace_field(spec, use, FIELD_PATHS);
		strings_free(&spec->fields[FIELD_FOUND_BY].values);
		spec->fields[FIELD_FOUND_BY].given = false;
	}
}

static struct spec *find_shared(struct specs *specs, const char *name)
{
	for (size_t i = 0; i < specs->count; i++)
		if (spec_switch(&specs->items[i], FIELD_SHARED, false) &&
		    strcmp(spec_text(&specs->items[i], FIELD_NAME), name) == 0)
			return &specs->items[i];
	return NULL;
}

static struct spec *copy_model(const struct project *project, const struct spec *model, const char *name)
{
	struct spec *spec = array_add(&project->planner->specs);
	const char *reused_as =
		project->planner->request.reuse_outputs ? spec_text(model, FIELD_REUSED_AS) : NULL;

	for (enum field field = 0; field < FIELD_COUNT; field++) {
		bool is_for_merging = field == FIELD_ENTRIES || field == FIELD_KEEP_UNUSED;

		if (!is_per_project(field) && !(reused_as && is_for_merging))
			spec_append(spec, field, &model->fields[field]);
	}
	spec_set(spec, FIELD_NAME, name);
	spec_set(spec, FIELD_KIND, reused_as ? reused_as : plan_kinds[spec_kind(model)]);
	if (strcmp(spec_directory(project->use), ".") != 0)
		spec_set(spec, FIELD_DIRECTORY, spec_directory(project->use));
	spec->line = project->use->line;
	spec->is_only_named = project->use->is_only_named;
	spec->is_whole_preset = !spec_text(model, FIELD_NAME);
	return spec;
}

static void add_cache(const struct project *project, const struct spec *model)
{
	const struct specs *models = &project->preset->caches;
	const struct spec *use = project->use;
	const char *preset = spec_text(&project->preset->head, FIELD_PRESET),
		   *suffix = spec_text(model, FIELD_NAME);
	bool takes_paths = spec_switch(model, FIELD_TAKES_PATHS, model == &models->items[models->count - 1]);
	bool is_shared =
		spec_switch(model, FIELD_SHARED, false) && !(takes_paths && use->fields[FIELD_PATHS].given);
	bool is_renamed = models->count == 1 && spec_text(use, FIELD_NAME);
	AUTO_FREE char *name = text_printf("%s%s%s", is_shared && !is_renamed ? preset : project->group,
					   suffix ? "-" : "", suffix ? suffix : "");
	struct spec *spec = is_shared ? find_shared(&project->planner->specs, name) : NULL;

	if (!spec)
		spec = copy_model(project, model, name);
	strings_add_once(&spec->groups, preset);
	strings_add_once(&spec->groups, project->group);
	strings_add_all(&spec->causes, &use->causes);
	for (enum field field = 0; field < FIELD_COUNT; field++) {
		if (is_per_project(field)) {
			add_files(spec, field, &model->fields[field], spec_directory(use));
			add_files(spec, field, &use->fields[field], spec_directory(use));
		}
	}
	apply_use(use, spec, takes_paths);
}

static bool has_line(const char *text, const char *expression)
{
	regex_t compiled;

	if (regcomp(&compiled, expression, REG_EXTENDED | REG_ICASE | REG_NEWLINE | REG_NOSUB) != 0)
		memory_exhausted(); /* The presets' expressions are sound, and a test tries each. */

	bool found = regexec(&compiled, text, 0, NULL, 0) == 0;

	regfree(&compiled);
	return found;
}

bool presets_file_qualifies(const struct planner *planner, const struct spec *conditions, const char *name)
{
	const struct strings *texts = spec_list(conditions, FIELD_IF_TEXT);
	const char *line = spec_text(conditions, FIELD_IF_LINE);
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (texts->count == 0 && !line)
		return true;
	if (!files_read(planner, name, &content))
		return false;
	for (size_t i = 0; i < texts->count; i++)
		if (memmem(content.data, content.size, texts->items[i], strlen(texts->items[i])))
			return true;
	return line && has_line(buffer_text(&content), line);
}

static bool is_needed(const struct project *project, const struct spec *model)
{
	const struct planner *planner = project->planner;
	const struct strings *words = spec_list(model, FIELD_OR_COMMAND);
	const char *directory = spec_directory(project->use);
	const char *deciding = files_first(planner, directory, spec_list(model, FIELD_IF_FILE));

	if (spec_switch(project->use, FIELD_SHARED, false) && !spec_switch(model, FIELD_SHARED, false))
		return false;
	if (files_first(planner, directory, spec_list(model, FIELD_UNLESS)))
		return false;
	for (size_t i = 0; i < words->count; i++)
		if (choose_command_names(planner, words->items[i]))
			return true;
	if (!deciding)
		return !model->fields[FIELD_IF_FILE].given;

	AUTO_FREE char *name = name_join(directory, deciding);

	return presets_file_qualifies(planner, model, name);
}

/* Keeps those of the last cache's guesses that git ignores, and takes the cache back if that leaves none. */
static bool settle_guesses(const struct project *project, struct error *error)
{
	struct specs *specs = &project->planner->specs;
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
		 struct error *error)
{
	AUTO_FREE char *group = name_group(&planner->specs, spec_text(&preset->head, FIELD_PRESET), use);
	const struct project project = { planner, preset, use, group };

	for (size_t i = 0; i < preset->caches.count; i++) {
		const struct spec *model = &preset->caches.items[i];
		bool has_guesses =
			spec_switch(model, FIELD_GUESSED, false) && !use->fields[FIELD_PATHS].given;

		if (!is_needed(&project, model))
			continue;
		add_cache(&project, model);
		if (has_guesses && !settle_guesses(&project, error))
			return false;
	}
	return planner->specs.count <= SPEC_MOST_CACHES ||
	       fail(error, ERROR_FAILED,
		    "the project has more than %d caches (list those that matter in " PLAN_FILE ")",
		    SPEC_MOST_CACHES);
}

bool presets_load(struct configs *presets, struct error *error)
{
	return config_parse_presets(presets_text, presets, error);
}

const struct config *presets_find(const struct configs *presets, const char *name)
{
	for (size_t i = 0; i < presets->count; i++)
		if (strcasecmp(spec_text(&presets->items[i].head, FIELD_PRESET), name) == 0)
			return &presets->items[i];
	return NULL;
}

bool presets_use(struct planner *planner, const struct configs *presets, const struct spec *use,
		 struct error *error)
{
	const char *typed = spec_text(use, FIELD_PRESET), *file = planner->plan->file;
	const struct config *preset = presets_find(presets, typed);
	struct suggestion suggestion = { .typed = typed, .length = strlen(typed) };
	unsigned line = use->fields[FIELD_PRESET].line;
	CLEANUP(buffer_free) struct buffer names = { 0 };

	if (preset)
		return presets_add(planner, preset, use, error);
	for (size_t i = 0; i < presets->count; i++) {
		suggest_consider(&suggestion, spec_text(&presets->items[i].head, FIELD_PRESET));
		buffer_printf(&names, " %s", spec_text(&presets->items[i].head, FIELD_PRESET));
	}
	if (suggestion.best)
		return config_blame(error, file, line, "unknown preset '%s' (did you mean '%s'?)", typed,
				    suggestion.best);
	return config_blame(error, file, line, "unknown preset '%s' (choose from:%s)", typed,
			    buffer_text(&names));
}
