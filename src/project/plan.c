#include "cachepipe/project/plan.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/text/suggest.h"
#include "cachepipe/base/text/textfile.h"
#include "project/config/config.h"
#include "project/planner.h"

#define MOST_CAUSES_NAMED 3

static bool has_file(const struct planner *planner, const char *leaf, bool *found)
{
	char *path = name_join(planner->places.work.resolved, leaf);
	struct stat status;

	*found = path && lstat(path, &status) == 0 && !(planner->request->rewrites && status.st_size == 0);
	free(path);
	return path != NULL;
}

/* Sets `plan->file`, unless the caches are to be detected. */
static bool find_file(struct planner *planner, struct error *error)
{
	static const char *const misnomers[] = { ".cachepipe.yaml", "cachepipe.yml", "cachepipe.yaml" };
	const struct plan_request *request = planner->request;
	struct plan *plan = planner->plan;
	bool found = request->config != NULL;

	if (!found && !has_file(planner, PLAN_FILE, &found))
		return fail_memory(error);
	if (found) {
		plan->file =
			request->config ? strdup(request->config) : name_join(request->directory, PLAN_FILE);
		return plan->file || fail_memory(error);
	}
	for (size_t i = 0; i < COUNT_OF(misnomers); i++) {
		if (!has_file(planner, misnomers[i], &found))
			return fail_memory(error);
		if (found)
			warning(request->warnings,
				"%s is not read (name it " PLAN_FILE ", or give it to --config)",
				misnomers[i]);
	}
	return true;
}

static bool check_directory(const struct planner *planner, const struct spec *entry, struct error *error)
{
	char *directory = planner_directory(planner, entry, error);
	struct stat status;
	bool ok = directory != NULL;

	if (ok && entry->fields[FIELD_DIRECTORY].given &&
	    (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode)))
		ok = config_blame(error, planner->plan->file, entry->fields[FIELD_DIRECTORY].line,
				  "directory: there is no directory %s", spec_directory(entry));
	free(directory);
	return ok;
}

/* Takes over what `entry` holds, if it is a cache rather than the use of a preset. */
static bool add_entry(struct planner *planner, struct spec *entry, struct error *error)
{
	struct specs *specs = planner->plan->specs;

	if (!check_directory(planner, entry, error))
		return false;
	if (entry->fields[FIELD_PRESET].given)
		return presets_use(planner, entry, specs, error);

	struct spec *spec = specs_add(specs);

	if (!spec)
		return fail_memory(error);
	*spec = *entry;
	*entry = (struct spec){ 0 };
	return true;
}

static bool read_file(struct planner *planner, struct error *error)
{
	const char *file = planner->plan->file;
	struct buffer text = { 0 };
	struct config config = { 0 };
	bool ok = textfile_read(file, CONFIG_LARGEST, &text);

	if (!ok && errno == EFBIG)
		error_set(error, ERROR_USAGE, "%s is larger than %zu KiB", file, CONFIG_LARGEST / KIB);
	else if (!ok)
		error_set(error, errno == ENOMEM ? ERROR_FAILED : ERROR_USAGE, "cannot read %s: %m", file);
	ok = ok && config_parse(file, (const uint8_t *)buffer_text(&text), text.size, &config, error);
	for (size_t i = 0; ok && i < config.caches.count; i++)
		ok = add_entry(planner, &config.caches.items[i], error);
	config_free(&config);
	buffer_free(&text);
	return ok;
}

/* As they would be in the name of a variable. */
static bool are_alike(const char *a, const char *b)
{
	while (*a && (toupper((unsigned char)*a) == toupper((unsigned char)*b) ||
		      (strchr("-_", *a) && *b && strchr("-_", *b))))
		a++, b++;
	return *a == *b;
}

static bool check_names(const struct plan *plan, struct error *error)
{
	const struct specs *specs = plan->specs;

	for (size_t i = 0; plan->file && i < specs->count; i++)
		for (size_t j = 0; j < i; j++)
			if (are_alike(spec_text(&specs->items[i], FIELD_NAME),
				      spec_text(&specs->items[j], FIELD_NAME)))
				return config_blame(error, plan->file, specs->items[i].line,
						    "the cache on line %u is called '%s' already (give this "
						    "one another 'name')",
						    specs->items[j].line,
						    spec_text(&specs->items[j], FIELD_NAME));
	return true;
}

static bool answers_to(const struct spec *spec, const char *name)
{
	return strcmp(spec_text(spec, FIELD_NAME), name) == 0 || spec_list_has(&spec->groups, name);
}

static bool is_chosen(const struct strings *only, const struct spec *spec)
{
	for (size_t i = 0; i < only->count; i++)
		if (answers_to(spec, only->items[i]))
			return true;
	return only->count == 0;
}

static bool check_chosen(const struct specs *specs, const char *name, struct error *error)
{
	struct suggestion suggestion = { .typed = name, .length = strlen(name) };

	for (size_t i = 0; i < specs->count; i++) {
		const struct spec *spec = &specs->items[i];

		if (answers_to(spec, name))
			return true;
		for (size_t j = 0; j < spec->groups.count; j++)
			suggest_consider(&suggestion, spec->groups.items[j]);
		suggest_consider(&suggestion, spec_text(spec, FIELD_NAME));
	}
	if (suggestion.best)
		return fail(error, ERROR_USAGE, "--only: there is no cache '%s' (did you mean '%s'?)", name,
			    suggestion.best);
	return fail(error, ERROR_USAGE, "--only: there is no cache '%s' (cachepipe plan lists them)", name);
}

static bool find_specs(struct planner *planner, struct error *error)
{
	struct plan *plan = planner->plan;
	const struct strings *only = planner->request->only;

	plan->specs = calloc(1, sizeof(*plan->specs));
	if (!plan->specs)
		return fail_memory(error);
	if (!find_file(planner, error))
		return false;
	if (plan->file ? !read_file(planner, error) : !detect_presets(planner, plan->specs, error))
		return false;
	for (size_t i = 0; i < only->count; i++)
		if (!check_chosen(plan->specs, only->items[i], error))
			return false;
	plan->has_makefile = plan->specs->count == 0 && (spec_list_has(&planner->files, "Makefile") ||
							 spec_list_has(&planner->files, "GNUmakefile") ||
							 spec_list_has(&planner->files, "makefile"));
	return check_names(plan, error);
}

static char *describe_origin(const struct plan *plan, const struct spec *spec)
{
	const struct strings *causes = &spec->causes;
	struct buffer text = { 0 };
	bool ok = plan->file ? buffer_printf(&text, "%s:%u", plan->file, spec->line)
			     : buffer_printf(&text, "found");

	for (size_t i = 0; ok && i < causes->count && i < MOST_CAUSES_NAMED; i++)
		ok = buffer_printf(&text, "%s %s", i > 0 ? "," : "", causes->items[i]);
	if (ok && causes->count > MOST_CAUSES_NAMED)
		ok = buffer_printf(&text, " and %zu more", causes->count - MOST_CAUSES_NAMED);
	if (ok && spec->groups.count > 0)
		ok = buffer_printf(&text, ", by the preset %s", spec->groups.items[0]);
	if (!ok)
		buffer_free(&text);
	return (char *)text.data;
}

/* What is wrong with one cache stops only that one, unless it is a mistake or the end of the job. */
static bool set_aside(const struct plan *plan, struct planned *cache, const struct error *error)
{
	if (error->kind == ERROR_CANCELLED || (error->kind == ERROR_USAGE && plan->file))
		return false;
	cache->state = plan->file ? PLANNED_FAILED : PLANNED_LEFT_OUT;
	cache->trouble = *error;
	return true;
}

static void free_planned(struct planned *cache)
{
	struct strings *lists[] = { &cache->fallbacks, &cache->meanings,    &cache->paths, &cache->excludes,
				    &cache->sources,   &cache->other_paths, &cache->files, &cache->tools };

	for (size_t i = 0; i < COUNT_OF(lists); i++)
		strings_free(lists[i]);
	free(cache->origin);
	free(cache->key);
}

static bool plan_cache(struct planner *planner, struct planned *cache, struct error *error)
{
	if (!is_chosen(planner->request->only, cache->spec)) {
		/* Its paths are still no sources of the others. */
		cache->state = PLANNED_LEFT_OUT;
		return paths_find(planner, cache, false, error) ||
		       cancel_check(planner->request->cancel, error);
	}
	cache->origin = describe_origin(planner->plan, cache->spec);
	if (!cache->origin)
		return fail_memory(error);

	bool is_guess = !planner->plan->file && spec_switch(cache->spec, FIELD_GUESSED, false);
	bool ok = paths_find(planner, cache, true, error) && tracked_spare(planner, cache, error);

	if (ok && is_guess && planner->request->restores)
		ok = tracked_refuse_leftovers(planner, cache, error);
	if (ok && cache->state == PLANNED_READY)
		ok = keys_make(planner, cache, error);
	return ok || set_aside(planner->plan, cache, error);
}

static bool note_other_paths(const struct plan *plan, struct planned *cache)
{
	for (const struct planned *other = plan->items;
	     cache->sources.count > 0 && other < plan->items + plan->count; other++)
		for (size_t i = 0; other != cache && i < other->paths.count; i++)
			if (!strings_add(&cache->other_paths, other->paths.items[i]))
				return false;
	return true;
}

static void drop_unchosen(struct plan *plan, const struct strings *only)
{
	size_t kept = 0;

	for (size_t i = 0; i < plan->count; i++) {
		if (is_chosen(only, plan->items[i].spec))
			plan->items[kept++] = plan->items[i];
		else
			free_planned(&plan->items[i]);
	}
	plan->count = kept;
}

static bool plan_caches(struct planner *planner, struct error *error)
{
	const struct plan_request *request = planner->request;
	struct plan *plan = planner->plan;

	if (!revision_find(&plan->revision, request->directory, request->cancel, error))
		return false;
	plan->variant = request->variant ? request->variant : plan->revision.job;
	if (plan->specs->count == 0)
		return true;
	plan->items = calloc(plan->specs->count, sizeof(*plan->items));
	if (!plan->items)
		return fail_memory(error);
	if (!tracked_list(planner, error))
		return false;
	while (plan->count < plan->specs->count) {
		const struct spec *spec = &plan->specs->items[plan->count];
		struct planned *cache = &plan->items[plan->count++];

		*cache = (struct planned){ .name = spec_text(spec, FIELD_NAME),
					   .kind = spec_kinds[spec_kind(spec)],
					   .spec = spec };
		if (!plan_cache(planner, cache, error))
			return false;
	}
	for (size_t i = 0; i < plan->count; i++)
		if (!note_other_paths(plan, &plan->items[i]))
			return fail_memory(error);
	drop_unchosen(plan, request->only);
	return overlap_check(planner, error);
}

bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error)
{
	struct planner planner = {
		.request = request,
		.plan = plan,
		.tools.cancel = request->cancel,
		.context = { .directory = request->directory,
			     .cancel = request->cancel,
			     .warnings = request->warnings },
	};
	bool ok = places_find(&planner.places, request->directory, error) && find_specs(&planner, error) &&
		  plan_caches(&planner, error);

	git_names_free(&planner.tracked);
	free(planner.top);
	strings_free(&planner.files);
	tools_free(&planner.tools);
	places_free(&planner.places);
	return ok;
}

const struct planned *plan_find(const struct plan *plan, const char *name)
{
	for (size_t i = 0; i < plan->count; i++)
		if (strcmp(plan->items[i].name, name) == 0)
			return &plan->items[i];
	return NULL;
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		free_planned(&plan->items[i]);
	free(plan->items);
	if (plan->specs)
		specs_free(plan->specs);
	free(plan->specs);
	revision_free(&plan->revision);
	free(plan->file);
	*plan = (struct plan){ 0 };
}
