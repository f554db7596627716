/*
 * A cache's key and its fallbacks. key/auto_key.h shows their form. No search leaves out a part before the
 * branch, so whatever must be the same goes there. A change to how a part is made makes every cache miss
 * once.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/key/files.h"
#include "cachepipe/key/hash.h"
#include "project/built_in/built_in.h"
#include "project/facts.h"
#include "project/pipeline.h"

#define SHORT_DIGITS 12
#define FILES_DIGITS 16
#define LONGEST_SLUG 24

/* Stands for a part that a cache does not have. */
#define NONE "none"

struct part {
	char text[128];
};

struct parts {
	struct part system, tools, paths, variant, period, files;
};

/* Appends `text` with nothing in it that would end a part, or need encoding in an object's name. */
static void add_slug(struct part *part, const char *text, size_t length)
{
	size_t at = strlen(part->text);

	for (size_t i = 0; i < length && i < LONGEST_SLUG && at + 1 < sizeof(part->text); i++)
		part->text[at++] = isalnum((unsigned char)text[i]) || text[i] == '_'
					   ? (char)tolower((unsigned char)text[i])
					   : '-';
	part->text[at] = '\0';
}

static void add_release_field(struct part *part, const char *release, const char *label)
{
	const char *value = strstr(release, label);

	if (!value)
		return;
	value += strlen(label);
	value += strspn(value, "\"'");
	add_slug(part, "-", 1);
	add_slug(part, value, strcspn(value, "\"'\n"));
}

/* The distribution stands for the C library and the headers that native code was built against. */
static bool describe_system(struct part *part, struct error *error)
{
	struct buffer release = { 0 };
	struct utsname system;

	if (uname(&system) != 0)
		return fail_errno(error, "cannot tell what system this is");
	add_slug(part, system.sysname, strlen(system.sysname));
	add_slug(part, "-", 1);
	add_slug(part, system.machine, strlen(system.machine));
	buffer_printf(&release, "\n");
	if (textfile_read("/etc/os-release", 64 * KIB, &release)) {
		add_release_field(part, buffer_text(&release), "\nID=");
		add_release_field(part, buffer_text(&release), "\nVERSION_ID=");
	}
	buffer_free(&release);
	return true;
}

static void describe_variant(const char *variant, struct part *part)
{
	json_auto_t *facts = facts_new();

	if (!variant) {
		*part = (struct part){ NONE };
		return;
	}
	add_slug(part, variant, strlen(variant));
	add_slug(part, "_", 1);
	facts_add(facts, "variant", variant, strlen(variant), "");
	facts_digest(facts, SHORT_DIGITS, part->text + strlen(part->text));
}

/* The name shifts the periods, so that a project's caches do not all start afresh on one day. */
static bool describe_period(struct planned *cache, struct part *part, struct error *error)
{
	const char *every = spec_text(cache->spec, FIELD_FRESH_EVERY);
	int64_t period;

	*part = (struct part){ NONE };
	if (!every || strcmp(every, "never") == 0)
		return true;
	if (!units_parse_time(every, &period, error))
		return false;

	uint64_t shift = name_hash(cache->name, strlen(cache->name), 0) % (uint64_t)period;

	snprintf(part->text, sizeof(part->text), "%" PRIu64,
		 ((uint64_t)clock_wall() + shift) / (uint64_t)period);
	cache->fresh_every = every;
	return true;
}

static void add_globs(const struct planner *planner, const struct spec *spec, enum field field,
		      struct strings *globs)
{
	const struct strings *declared = spec_list(spec, field);
	AUTO_FREE char *anchor = text_printf("!%s/", planner->places.work.resolved);

	for (size_t i = 0; i < declared->count; i++)
		paths_add_relative(planner, spec_directory(spec), declared->items[i], anchor, globs);
}

/* A mistyped name would leave the key the same for ever. */
static bool check_needed_files(const struct planner *planner, const struct spec *spec, struct error *error)
{
	CLEANUP(strings_free) struct strings globs = { 0 };

	add_globs(planner, spec, FIELD_FILES, &globs);
	for (size_t i = 0; i < globs.count; i++) {
		CLEANUP(strings_free) struct strings names = { 0 };

		if (globs.items[i][0] == '!')
			continue;
		if (!key_files_find(globs.items[i], planner->places.work.resolved, &planner->context, &names,
				    error))
			return false;
		if (names.count == 0)
			return fail(error, ERROR_USAGE,
				    "files: '%s' matches no file (if it may be absent, list it under "
				    "optional-files)",
				    globs.items[i]);
	}
	return true;
}

/* Adds a glob for each listed file that `glob` matches. The "./" keeps a name with "!" or "~" a name. */
static void add_listed_matches(const struct planner *planner, const char *glob, struct strings *globs)
{
	const char *leaf = name_leaf(glob);

	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i];

		if (!pattern_match(leaf, name_leaf(name)) || !pattern_match(glob, name))
			continue;

		AUTO_FREE char *quoted = pattern_quote(name, strlen(name));

		strings_addf(globs, "./%s", quoted);
	}
}

/*
 * A glob that starts with `**` costs a walk of the whole project, so it is looked up in the list that
 * detection made. That list lacks what lies behind symlinks, which will do where the files only choose the
 * nearest cache.
 */
static void spare_walks(const struct planner *planner, struct strings *globs)
{
	struct strings kept = { 0 };

	for (size_t i = 0; i < globs->count; i++) {
		const char *glob = globs->items[i];

		if (text_starts_with(glob, "**/"))
			add_listed_matches(planner, glob, &kept);
		else
			strings_add(&kept, glob);
	}
	strings_free(globs);
	*globs = kept;
}

bool keys_list_files(struct planner *planner, const struct planned *cache, struct strings *names,
		     struct error *error)
{
	CLEANUP(strings_free) struct strings globs = { 0 };

	add_globs(planner, cache->spec, FIELD_FILES, &globs);
	add_globs(planner, cache->spec, FIELD_OPTIONAL_FILES, &globs);
	if (planner->has_files && cache->spec->line == 0 && kind_merges(cache->kind))
		spare_walks(planner, &globs);

	/* What a build writes into the cache must not change its key. */
	for (size_t i = 0; cache->kind != KIND_DOWNLOADS && i < cache->paths.count; i++) {
		const char *path = cache->paths.items[i];

		if (name_is_valid(path) && strcmp(path, ".") != 0 && *path != '~')
			strings_addf(&globs, "!%s/%s", planner->places.work.resolved, path);
	}
	return key_list_files(&globs, &planner->places, &planner->context, names, error);
}

static bool add_files(const struct planner *planner, const struct strings *names, json_t *facts,
		      struct error *error)
{
	for (size_t i = 0; i < names->count; i++)
		if (!facts_add_file(planner, facts, names->items[i], error))
			return false;
	return true;
}

static bool gather_files(struct planner *planner, struct planned *cache, json_t *facts, struct error *error)
{
	const struct spec *spec = cache->spec;
	unsigned line = spec->fields[FIELD_FILES].line ? spec->fields[FIELD_FILES].line : spec->line;

	if (check_needed_files(planner, spec, error) && keys_list_files(planner, cache, &cache->files, error))
		return add_files(planner, &cache->files, facts, error);
	if (error->kind == ERROR_USAGE && line > 0)
		config_blame(error, planner->plan->file, line, "%s", error->message);
	return false;
}

/* Whether flags such as -march=native may be in use, which tie the code to this very processor. */
static bool asks_for_native_code(const struct planner *planner, const struct strings *files)
{
	struct error ignored;

	for (char **variable = environ; *variable; variable++) {
		const char *value = strchr(*variable, '=');

		if (value && strstr(value + 1, "=native"))
			return true;
	}
	for (size_t i = 0; i < planner->words.count; i++)
		if (strstr(planner->words.items[i], "=native"))
			return true;
	for (size_t i = 0; i < files->count; i++) {
		AUTO_FREE char *path =
			key_files_path(files->items[i], planner->places.work.resolved, &ignored);

		if (path && files_hold(planner, path, "=native"))
			return true;
	}
	return false;
}

static void add_command(char *const *command, json_t *facts)
{
	CLEANUP(buffer_free) struct buffer words = { 0 };

	for (; command && *command; command++)
		buffer_printf(&words, "%s\1", *command);
	if (words.size > 0)
		facts_add_text(facts, "the command", buffer_text(&words), false);
}

/* The facts that no search crosses: tools, variables and configuration. */
static bool gather_tools(struct planner *planner, struct planned *cache, json_t *facts, struct error *error)
{
	const struct spec *spec = cache->spec;
	const struct built_in *built_in = built_in_of(cache);
	CLEANUP(strings_free) struct strings globs = { 0 }, settings = { 0 }, pipeline = { 0 };

	cache->reads_system = spec_switch(spec, FIELD_SYSTEM, cache->kind == KIND_OUTPUTS);
	if (!facts_add_tools(planner, spec, true, facts, error) ||
	    !paths_expand(planner, cache, FIELD_CONFIG_FILES, &globs, error) ||
	    !key_list_files(&globs, &planner->places, &planner->context, &settings, error))
		return false;
	if (built_in->add_to_key && !built_in->add_to_key(planner, cache, &settings, error))
		return false;
	if ((cache->reads_system || cache->kind == KIND_OUTPUTS) &&
	    !pipeline_list_files(planner, &pipeline, error))
		return false;
	if (cache->reads_system && !facts_add_system(planner, facts, error))
		return false;
	facts_add_variables(spec_list(spec, FIELD_ENV), facts);
	if (!kind_merges(cache->kind))
		add_command(planner->request.command, facts);

	/* A tree that was made with install scripts must not reach a job that has not vouched for them. */
	if (spec_text(spec, FIELD_INSTALL) && planner->request.reuse_outputs)
		facts_add_text(facts, "--reuse-outputs", "given", true);

	bool is_native =
		cache->reads_system &&
		(asks_for_native_code(planner, &settings) || asks_for_native_code(planner, &pipeline) ||
		 (cache->kind == KIND_OUTPUTS && asks_for_native_code(planner, &cache->files)));

	if (spec_switch(spec, FIELD_PROCESSOR, is_native))
		facts_add_processor(facts);
	return add_files(planner, &settings, facts, error) &&
	       (cache->kind != KIND_OUTPUTS || add_files(planner, &pipeline, facts, error));
}

static void add_list(json_t *facts, const char *label, const struct strings *list)
{
	CLEANUP(buffer_free) struct buffer exact = { 0 }, shown = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		buffer_printf(&exact, "%s\n", list->items[i]);
		buffer_printf(&shown, "%s%s", i > 0 ? " " : "", list->items[i]);
	}
	facts_add(facts, label, buffer_text(&exact), exact.size, buffer_text(&shown));
}

static void gather_paths(const struct planner *planner, const struct planned *cache, json_t *facts)
{
	facts_add_text(facts, "the kind", plan_kinds[cache->kind], true);
	add_list(facts, "the paths", &cache->paths);
	add_list(facts, "what is left out", &cache->excludes);
	add_list(facts, "the sources", &cache->sources);
	if (!spec_switch(cache->spec, FIELD_RELOCATABLE, kind_merges(cache->kind)))
		facts_add_text(facts, "the checkout's place", planner->places.work.resolved, true);
}

/* Lists the facts that are no lock files, for `plan`. */
static void show_tools(const json_t *facts, struct strings *lines)
{
	const char *label;
	json_t *fact;

	json_object_foreach((json_t *)facts, label, fact)
	{
		const char *shown = json_string_value(json_array_get(fact, 1));

		if (*shown || *label == '$')
			strings_addf(lines, "%s: %s", label, *shown ? shown : "(set)");
		else
			strings_add(lines, label);
	}
}

static const char *token_of(const struct branch *branch)
{
	return branch->name ? branch->token : NONE;
}

/*
 * Where the base is a guess between two names, a job on either is on the base, and does not look at the
 * other.
 */
static bool is_on_base(const struct revision *revision)
{
	for (size_t i = 0; revision->branch.name && i < revision->base_count; i++)
		if (strcmp(revision->bases[i].token, revision->branch.token) == 0)
			return true;
	return false;
}

/* Adds a fallback for the job's branch and for its base. `rest` is what follows the branch in each. */
static void add_fallbacks(const struct revision *revision, struct planned *cache, const char *stem,
			  const char *rest, const char *meaning)
{
	for (size_t i = 0; i <= (is_on_base(revision) ? 0 : revision->base_count); i++) {
		const struct branch *branch = i == 0 ? &revision->branch : &revision->bases[i - 1];
		AUTO_FREE char *prefix = text_printf("%s.%s.%s", stem, token_of(branch), rest);

		if (strcmp(prefix, cache->key) == 0)
			continue;
		strings_add(&cache->fallbacks, prefix);
		strings_addf(&cache->meanings, "%s, %s", branch->name ? branch->name : "no branch", meaning);
	}
}

static void compose(const struct revision *revision, struct planned *cache, const struct parts *parts)
{
	/* Results are found by their inputs, so another variant's are safe too. Theirs follows the branch. */
	bool crosses_variants = cache->kind == KIND_RESULTS;
	bool has_commit = cache->kind == KIND_RESULTS || cache->kind == KIND_OUTPUTS;
	bool needs_same_files = spec_switch(cache->spec, FIELD_SAME_FILES, cache->kind == KIND_INSTALLED);
	AUTO_FREE char *kin = text_printf("%s.%s.%s.", cache->name, parts->system.text, parts->tools.text);
	AUTO_FREE char *stem =
		text_printf("%s%s.%s.%s", kin, parts->paths.text,
			    crosses_variants ? "any" : parts->variant.text, parts->period.text);
	AUTO_FREE char *variant = crosses_variants ? text_printf("%s.", parts->variant.text) : text_copy("");
	AUTO_FREE char *files = text_printf("%s%s%s", variant, parts->files.text, has_commit ? "." : "");
	const char *commit = revision->commit ? revision->commit : NONE;

	cache->key =
		text_printf("%s.%s.%s%s", stem, token_of(&revision->branch), files, has_commit ? commit : "");
	add_fallbacks(revision, cache, stem, files, "with these lock files");
	if (!needs_same_files)
		add_fallbacks(revision, cache, stem, variant, "with any lock files");
	if (!needs_same_files && crosses_variants)
		add_fallbacks(revision, cache, stem, "", "of any variant");

	strings_add(&cache->parent_prefixes, kin);
	strings_addf(&cache->parent_prefixes, "%s.%s.", cache->name, parts->system.text);
	strings_addf(&cache->parent_prefixes, "%s.", cache->name);
}

bool keys_make(struct planner *planner, struct planned *cache, struct error *error)
{
	json_auto_t *tools = facts_new(), *paths = facts_new(), *files = facts_new();
	struct parts parts = { 0 };

	if (!gather_files(planner, cache, files, error) || !gather_tools(planner, cache, tools, error) ||
	    !describe_system(&parts.system, error) || !describe_period(cache, &parts.period, error))
		return false;
	gather_paths(planner, cache, paths);
	describe_variant(cache->kind == KIND_DOWNLOADS ? NULL : planner->plan->variant, &parts.variant);
	facts_digest(tools, SHORT_DIGITS, parts.tools.text);
	facts_digest(paths, SHORT_DIGITS, parts.paths.text);
	facts_digest(files, FILES_DIGITS, parts.files.text);
	compose(&planner->plan->revision, cache, &parts);
	show_tools(tools, &cache->tools);

	json_auto_t *all = json_pack("{sO sO sO}", "tools", tools, "paths", paths, "files", files);

	cache->facts = facts_encode(all);
	return true;
}
