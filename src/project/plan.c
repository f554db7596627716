/*
 * Making a plan. The specs come from the file and from detection. Each cache is then chosen or set aside, and
 * gets its paths. Once overlaps between those are settled, each gets its key and its variables.
 */
#include "cachepipe/project/plan.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/text/suggest.h"
#include "cachepipe/base/text/textfile.h"
#include "project/built_in/built_in.h"

#define MOST_CAUSES_NAMED 3

static bool has_file(const struct planner *planner, const char *leaf)
{
	AUTO_FREE char *path = name_join(planner->places.work.resolved, leaf);
	struct stat status;

	return lstat(path, &status) == 0 &&
	       !(planner->request.purpose == PLAN_TO_REWRITE && status.st_size == 0);
}

/* The path of the project's file, as a new string; or NULL. */
static char *find_file(const struct planner *planner)
{
	static const char *const misnomers[] = { ".cachepipe.yaml", "cachepipe.yml", "cachepipe.yaml" };
	const struct plan_request *request = &planner->request;

	if (request->config)
		return text_copy(request->config);
	if (has_file(planner, PLAN_FILE))
		return name_join(request->agent->directory, PLAN_FILE);
	for (size_t i = 0; i < COUNT_OF(misnomers); i++)
		if (has_file(planner, misnomers[i]))
			warning(request->agent->warnings,
				"%s is not read (name it " PLAN_FILE ", or give it to --config)",
				misnomers[i]);
	return NULL;
}

static bool read_file(const char *file, struct config *config, struct error *error)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };

	if (textfile_read(file, CONFIG_LARGEST, &text))
		return config_parse(file, (const uint8_t *)buffer_text(&text), text.size, config, error);
	if (errno == EFBIG)
		return fail(error, ERROR_USAGE, "%s is larger than %zu KiB", file, CONFIG_LARGEST / KIB);
	return fail(error, errno == ENOMEM ? ERROR_FAILED : ERROR_USAGE, "cannot read %s: %m", file);
}

/* Takes over what `entry` holds, if it is a cache rather than the use of a preset. */
static bool add_entry(struct planner *planner, const struct configs *presets, struct spec *entry,
		      struct error *error)
{
	const struct setting *given = &entry->fields[FIELD_DIRECTORY];
	AUTO_FREE char *directory = paths_directory(planner, entry);
	struct stat status;

	if (given->given && (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode)))
		return config_blame(error, planner->plan->file, given->line,
				    "directory: there is no directory %s", spec_directory(entry));
	if (entry->fields[FIELD_PRESET].given)
		return presets_use(planner, presets, entry, error);
	*array_add(&planner->specs) = *entry;
	*entry = (struct spec){ 0 };
	return true;
}

/* Whether two names would be the same in the name of a variable. */
static bool are_alike(const char *a, const char *b)
{
	while (*a && (toupper((unsigned char)*a) == toupper((unsigned char)*b) ||
		      (strchr("-_", *a) && *b && strchr("-_", *b))))
		a++, b++;
	return *a == *b;
}

/* A cache of the file takes the place of a detected one of the same name. Two in the file are a mistake. */
static bool settle_names(struct planner *planner, struct error *error)
{
	struct specs *specs = &planner->specs;
	size_t kept = 0;
	bool ok = true;

	for (size_t i = 0; i < specs->count; i++) {
		struct spec *spec = &specs->items[i];
		const struct spec *twin = specs->items;

		while (twin < specs->items + kept &&
		       !(twin->line > 0 &&
			 are_alike(spec_text(spec, FIELD_NAME), spec_text(twin, FIELD_NAME))))
			twin++;
		if (twin == specs->items + kept) {
			specs->items[kept++] = *spec;
			continue;
		}
		if (ok && spec->line > 0)
			ok = config_blame(
				error, planner->plan->file, spec->line,
				"the cache on line %u is called '%s' already (give this one another 'name')",
				twin->line, spec_text(twin, FIELD_NAME));
		spec_free(spec);
	}
	specs->count = kept;
	return ok;
}

static bool any_answers_to(const struct specs *specs, const char *name)
{
	for (size_t i = 0; i < specs->count; i++)
		if (strcmp(spec_text(&specs->items[i], FIELD_NAME), name) == 0 ||
		    strings_have(&specs->items[i].groups, name))
			return true;
	return false;
}

static bool fail_unknown_name(const struct specs *specs, const char *name, struct error *error)
{
	struct suggestion suggestion = { .typed = name, .length = strlen(name) };

	for (size_t i = 0; i < specs->count; i++) {
		const struct spec *spec = &specs->items[i];

		for (size_t j = 0; j < spec->groups.count; j++)
			suggest_consider(&suggestion, spec->groups.items[j]);
		suggest_consider(&suggestion, spec_text(spec, FIELD_NAME));
	}
	if (suggestion.best)
		return fail(error, ERROR_USAGE, "--only: there is no cache '%s' (did you mean '%s'?)", name,
			    suggestion.best);
	return fail(error, ERROR_USAGE, "--only: there is no cache '%s' (cachepipe plan lists them)", name);
}

/* Adds a preset that an option names, whether or not the project's files imply it. */
static bool add_named_preset(struct planner *planner, const struct config *preset, const char *option,
			     struct error *error)
{
	CLEANUP(spec_free) struct spec use = { 0 };

	strings_add(&use.causes, option);
	return presets_add(planner, preset, &use, error);
}

static bool add_named_presets(struct planner *planner, const struct configs *presets, struct error *error)
{
	const struct strings *only = planner->request.only;

	if (planner->request.ccache && !any_answers_to(&planner->specs, "ccache") &&
	    !add_named_preset(planner, presets_find(presets, "ccache"), "--ccache", error))
		return false;
	for (size_t i = 0; i < only->count; i++) {
		const struct config *preset =
			planner->plan->file ? NULL : presets_find(presets, only->items[i]);

		if (any_answers_to(&planner->specs, only->items[i]))
			continue;
		if (!preset)
			return fail_unknown_name(&planner->specs, only->items[i], error);
		if (!add_named_preset(planner, preset, "--only", error))
			return false;
	}
	return true;
}

static bool find_specs(struct planner *planner, struct error *error)
{
	struct plan *plan = planner->plan;
	CLEANUP(configs_free) struct configs presets = { 0 };
	CLEANUP(config_free) struct config config = { 0 };

	plan->file = find_file(planner);
	if (!presets_load(&presets, error) || (plan->file && !read_file(plan->file, &config, error)))
		return false;
	for (size_t i = 0; i < config.caches.count; i++)
		if (!add_entry(planner, &presets, &config.caches.items[i], error))
			return false;
	if (spec_switch(&config.head, FIELD_ALSO_DETECT, !plan->file) &&
	    !detect_presets(planner, &presets, &config.caches, error))
		return false;
	plan->has_makefile = strings_have(&planner->files, "Makefile") ||
			     strings_have(&planner->files, "GNUmakefile") ||
			     strings_have(&planner->files, "makefile");
	return add_named_presets(planner, &presets, error) && settle_names(planner, error);
}

static char *describe_origin(const struct plan *plan, const struct spec *spec)
{
	const struct strings *causes = &spec->causes;
	struct buffer text = { 0 };

	if (spec->line > 0)
		buffer_printf(&text, "%s:%u", plan->file, spec->line);
	else
		buffer_printf(&text, "found");
	for (size_t i = 0; i < causes->count && i < MOST_CAUSES_NAMED; i++)
		buffer_printf(&text, "%s %s", i > 0 || spec->line > 0 ? "," : "", causes->items[i]);
	if (causes->count > MOST_CAUSES_NAMED)
		buffer_printf(&text, " and %zu more", causes->count - MOST_CAUSES_NAMED);
	if (spec->groups.count > 0)
		buffer_printf(&text, ", by the preset %s", spec->groups.items[0]);
	return (char *)text.data;
}

/* What is wrong with one cache stops only that one, unless it is a mistake in the file or the job's end. */
static bool confine(struct planned *cache, const struct error *error)
{
	bool is_in_file = cache->spec->line > 0;

	if (error->kind == ERROR_CANCELLED || (error->kind == ERROR_USAGE && is_in_file))
		return false;
	if (cache->state == PLANNED_READY) {
		cache->state = is_in_file ? PLANNED_FAILED : PLANNED_LEFT_OUT;
		cache->trouble = *error;
	}
	return true;
}

static bool place_cache(struct planner *planner, struct planned *cache, struct error *error)
{
	bool is_guess = cache->spec->line == 0 && spec_switch(cache->spec, FIELD_GUESSED, false);

	if (!choose_is_selected(planner, cache->spec))
		cache->state = PLANNED_UNASKED;
	else if (planner->request.purpose == PLAN_TO_SAVE && steps_recall_restore(planner, cache))
		return true;
	else
		choose_use(planner, cache);

	/* The paths of a cache that is not used are found too, since they are no sources of the others. */
	if (!paths_find(planner, cache, error))
		return false;
	if (cache->state == PLANNED_READY && !tracked_spare(planner, cache, error))
		return false;
	if (cache->state == PLANNED_READY && is_guess && planner->request.purpose == PLAN_TO_RESTORE)
		return tracked_refuse_leftovers(planner, cache, error);
	return true;
}

static bool add_variables(struct planner *planner, struct planned *cache, struct error *error)
{
	const struct strings *settings = spec_list(cache->spec, FIELD_SET_ENV);
	const struct built_in *built_in = built_in_of(cache);

	for (size_t i = 0; i < settings->count; i++) {
		AUTO_FREE char *setting = paths_expand_text(planner, cache->spec, settings->items[i], error);

		if (!setting)
			return false;
		built_in_set_variable(cache, setting);
	}
	return !built_in->add_variables || built_in->add_variables(planner, cache, error);
}

/* pnpm's node_modules holds the very files of its store, which a save need not upload twice. */
static void lean_on_downloads(const struct plan *plan, struct planned *cache)
{
	for (const struct planned *other = plan->items; other < cache; other++) {
		bool is_of_same_preset =
			!spec_is_users(cache->spec) && !spec_is_users(other->spec) &&
			strcmp(other->spec->groups.items[0], cache->spec->groups.items[0]) == 0;

		if (is_of_same_preset && other->kind == KIND_DOWNLOADS && other->key)
			strings_add_once(&cache->parent_prefixes, other->key);
	}
}

static bool finish_cache(struct planner *planner, struct planned *cache, struct error *error)
{
	const struct plan *plan = planner->plan;

	if (cache->state != PLANNED_READY)
		return true;
	for (const struct planned *other = plan->items;
	     cache->sources.count > 0 && other < plan->items + plan->count; other++)
		if (other != cache)
			strings_add_all(&cache->other_paths, &other->paths);
	if (!cache->key && !keys_make(planner, cache, error))
		return false;
	if (cache->kind == KIND_INSTALLED)
		lean_on_downloads(plan, cache);
	paths_add_found(planner, cache);
	return planner->request.purpose == PLAN_TO_SAVE || add_variables(planner, cache, error);
}

static void free_planned(struct planned *cache)
{
	struct strings *lists[] = { &cache->fallbacks, &cache->meanings,         &cache->parent_prefixes,
				    &cache->paths,     &cache->excludes,         &cache->units,
				    &cache->sources,   &cache->credential_files, &cache->other_paths,
				    &cache->withheld,  &cache->variables,        &cache->files,
				    &cache->tools };

	for (size_t i = 0; i < COUNT_OF(lists); i++)
		strings_free(lists[i]);
	free(cache->origin);
	free(cache->key);
	free(cache->facts);
	free(cache->commit);
}

static void drop_unselected(const struct planner *planner)
{
	struct plan *plan = planner->plan;
	size_t kept = 0;

	for (size_t i = 0; i < plan->count; i++) {
		if (choose_is_selected(planner, plan->items[i].spec))
			plan->items[kept++] = plan->items[i];
		else
			free_planned(&plan->items[i]);
	}
	plan->count = kept;
}

static bool for_each_cache(struct planner *planner,
			   bool (*step)(struct planner *, struct planned *, struct error *),
			   struct error *error)
{
	const struct plan *plan = planner->plan;

	for (struct planned *cache = plan->items; cache < plan->items + plan->count; cache++)
		if (!step(planner, cache, error) && !confine(cache, error))
			return false;
	return true;
}

static bool plan_caches(struct planner *planner, struct error *error)
{
	const struct plan_request *request = &planner->request;
	struct plan *plan = planner->plan;

	if (!revision_find(&plan->revision, request->agent->directory, request->agent->cancel, error))
		return false;
	plan->variant = request->variant ? request->variant : plan->revision.job;
	plan->count = planner->specs.count;
	plan->items = memory_new(plan->count, sizeof(*plan->items));
	for (size_t i = 0; i < plan->count; i++) {
		const struct spec *spec = &planner->specs.items[i];

		plan->items[i] = (struct planned){
			.name = spec_text(spec, FIELD_NAME),
			.kind = spec_kind(spec),
			.origin = describe_origin(plan, spec),
			.keep_unused = spec_retention(spec),
			.commit = text_copy(plan->revision.commit ? plan->revision.commit : ""),
			.is_for_helpers = spec->is_only_named && spec_kind(spec) == KIND_DOWNLOADS,
			.spec = spec
		};
	}
	if (plan->count > 0 && !tracked_list(planner, error))
		return false;
	if (!for_each_cache(planner, place_cache, error) || !overlap_settle(planner, error) ||
	    !for_each_cache(planner, finish_cache, error))
		return false;
	drop_unselected(planner);
	return true;
}

bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error)
{
	const struct agent *agent = request->agent;
	struct planner *planner = memory_new(1, sizeof(*planner));

	*planner = (struct planner){
		.request = *request,
		.plan = plan,
		.tools = { .cancel = agent->cancel, .warnings = agent->warnings },
		.context = { .directory = agent->directory,
			     .cancel = agent->cancel,
			     .warnings = agent->warnings,
			     .skips_unreadable = true },
	};
	plan->planner = planner;
	expand_split_command(request->command, &planner->words);
	if (!places_find(&planner->places, agent->directory, error))
		return false;

	AUTO_FREE char *top = git_find_top(planner->places.work.resolved);

	planner->top = top ? text_copy(*top ? top : "/") : NULL;
	return find_specs(planner, error) && plan_caches(planner, error);
}

struct planned *plan_find(const struct plan *plan, const char *name)
{
	for (size_t i = 0; i < plan->count; i++)
		if (strcmp(plan->items[i].name, name) == 0)
			return &plan->items[i];
	return NULL;
}

static bool has_variable(const struct strings *variables, const char *setting)
{
	for (size_t i = 0; i < variables->count; i++)
		if (strncmp(variables->items[i], setting, strcspn(setting, "=") + 1) == 0)
			return true;
	return false;
}

void plan_variables(const struct plan *plan, struct strings *variables)
{
	for (const struct planned *cache = plan->items; cache < plan->items + plan->count; cache++)
		for (size_t i = 0; cache->state == PLANNED_READY && i < cache->variables.count; i++)
			if (!has_variable(variables, cache->variables.items[i]))
				strings_add(variables, cache->variables.items[i]);
}

void plan_free(struct plan *plan)
{
	struct planner *planner = plan->planner;

	for (size_t i = 0; i < plan->count; i++)
		free_planned(&plan->items[i]);
	free(plan->items);
	revision_free(&plan->revision);
	free(plan->file);
	if (planner) {
		specs_free(&planner->specs);
		places_free(&planner->places);
		tools_free(&planner->tools);
		json_decref(planner->system_facts);
		strings_free(&planner->words);
		strings_free(&planner->files);
		free(planner->top);
		git_names_free(&planner->tracked);
		free(planner);
	}
	*plan = (struct plan){ 0 };
}
