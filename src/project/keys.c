/*
 * A cache's key and its fallbacks; key_parts.h shows their form. A change to any part makes every cache miss
 * once.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/key/files.h"
#include "cachepipe/key/hash.h"
#include "project/config/config.h"
#include "project/planner.h"

#define SHORT_DIGEST_SIZE 6
#define LONGEST_SLUG 24
#define FILES_DIGITS 16

/* Stands for a part that a cache does not have. */
#define NONE "none"

struct part {
	char text[128];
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

static bool add_digest(struct part *part, const struct buffer *facts, struct error *error)
{
	uint8_t digest[DIGEST_SIZE];

	if (!digest_of(buffer_text(facts), facts->size, digest, error))
		return false;
	digest_hex(digest, SHORT_DIGEST_SIZE, part->text + strlen(part->text));
	return true;
}

/* Each text goes with its length, so that no two lists give the same bytes. */
static bool add_fact(struct buffer *facts, const char *label, const char *text)
{
	return buffer_printf(facts, "%zu %s %zu %s\n", strlen(label), label, strlen(text), text);
}

static bool add_facts(struct buffer *facts, const char *label, const struct strings *texts)
{
	for (size_t i = 0; i < texts->count; i++)
		if (!add_fact(facts, label, texts->items[i]))
			return false;
	return true;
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
	if (!buffer_printf(&release, "\n"))
		return fail_memory(error);
	if (textfile_read("/etc/os-release", 64 * KIB, &release)) {
		add_release_field(part, buffer_text(&release), "\nID=");
		add_release_field(part, buffer_text(&release), "\nVERSION_ID=");
	}
	buffer_free(&release);
	return true;
}

static bool add_tool(struct planner *planner, struct planned *cache, const char *declared, bool is_optional,
		     struct buffer *facts, struct error *error)
{
	char *directory = planner_directory(planner, cache->spec, error);
	char *command = directory ? expand(declared, &planner->tools, directory, error) : NULL;
	const char *answer = command ? tools_ask(&planner->tools, directory, command, error) : NULL;
	bool ok = answer || (command && is_optional && cancel_check(planner->request->cancel, error));

	if (ok && !answer)
		answer = "(not there)";
	if (ok)
		ok = (add_fact(facts, declared, answer) &&
		      strings_addf(&cache->tools, "%s: %.*s", command, (int)strcspn(answer, "\r\n"),
				   answer)) ||
		     fail_memory(error);
	free(command);
	free(directory);
	return ok;
}

static bool describe_tools(struct planner *planner, struct planned *cache, struct part *part,
			   struct error *error)
{
	const struct strings *needed = spec_list(cache->spec, FIELD_TOOLS),
			     *optional = spec_list(cache->spec, FIELD_OPTIONAL_TOOLS);
	const struct strings *variables = spec_list(cache->spec, FIELD_ENV);
	struct buffer facts = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < needed->count; i++)
		ok = add_tool(planner, cache, needed->items[i], false, &facts, error);
	for (size_t i = 0; ok && i < optional->count; i++)
		ok = add_tool(planner, cache, optional->items[i], true, &facts, error);
	for (size_t i = 0; ok && i < variables->count; i++) {
		const char *name = variables->items[i], *value = getenv(name);

		/* The value may be a secret, so people see only that there is one. */
		if (value && *value)
			ok = (add_fact(&facts, name, value) &&
			      strings_addf(&cache->tools, "$%s: (set)", name)) ||
			     fail_memory(error);
	}
	ok = ok && add_digest(part, &facts, error);
	buffer_free(&facts);
	return ok;
}

static bool describe_paths(const struct planner *planner, const struct planned *cache, struct part *part,
			   struct error *error)
{
	enum kind kind = spec_kind(cache->spec);
	struct buffer facts = { 0 };
	bool ok = add_fact(&facts, "kind", spec_kinds[kind]) && add_facts(&facts, "path", &cache->paths) &&
		  add_facts(&facts, "exclude", &cache->excludes) &&
		  add_facts(&facts, "source", &cache->sources);

	if (ok && !spec_switch(cache->spec, FIELD_RELOCATABLE, kind == KIND_DOWNLOADS))
		ok = add_fact(&facts, "workspace", planner->places.work.resolved);
	ok = (ok || fail_memory(error)) && add_digest(part, &facts, error);
	buffer_free(&facts);
	return ok;
}

static bool describe_variant(const char *variant, struct part *part, struct error *error)
{
	struct buffer facts = { 0 };

	if (!variant) {
		*part = (struct part){ NONE };
		return true;
	}
	add_slug(part, variant, strlen(variant));
	add_slug(part, "_", 1);

	bool ok = (add_fact(&facts, "variant", variant) || fail_memory(error)) &&
		  add_digest(part, &facts, error);

	buffer_free(&facts);
	return ok;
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

static bool add_globs(const struct planner *planner, const struct spec *spec, enum field field,
		      struct strings *globs)
{
	const struct strings *declared = spec_list(spec, field);
	char *anchor = text_printf("!%s/", planner->places.work.resolved);
	bool ok = anchor != NULL;

	for (size_t i = 0; ok && i < declared->count; i++)
		ok = planner_add_relative(planner, spec_directory(spec), declared->items[i], anchor, globs);
	free(anchor);
	return ok;
}

/* What a build writes into the cache must not change its key. */
static bool leave_out_own_paths(const struct planner *planner, const struct planned *cache,
				struct strings *globs)
{
	for (size_t i = 0; globs->count > 0 && i < cache->paths.count; i++) {
		const char *path = cache->paths.items[i];
		bool is_inside = name_is_valid(path) && strcmp(path, ".") != 0 && *path != '~';

		if (is_inside && !strings_addf(globs, "!%s/%s", planner->places.work.resolved, path))
			return false;
	}
	return true;
}

/* A mistyped name would leave the key the same for ever. */
static bool check_matches(const struct planner *planner, const struct spec *spec, const struct strings *globs,
			  struct error *error)
{
	bool ok = true;

	for (size_t i = 0; ok && i < globs->count; i++) {
		struct strings names = { 0 };

		if (globs->items[i][0] == '!')
			continue;
		ok = key_files_find(globs->items[i], planner->places.work.resolved, &planner->context, &names,
				    error);
		if (ok && names.count == 0)
			ok = fail(error, ERROR_USAGE,
				  "'%s' matches no file (if it may be absent, list it under optional-files)",
				  globs->items[i]);
		strings_free(&names);
	}
	if (!ok && error->kind == ERROR_USAGE)
		config_blame(error, planner->plan->file, spec->fields[FIELD_FILES].line, "files: %s",
			     error->message);
	return ok;
}

static bool describe_files(const struct planner *planner, struct planned *cache, struct part *part,
			   struct error *error)
{
	struct key_context context = planner->context;
	struct strings globs = { 0 };

	context.hashed = &cache->files;

	bool ok = add_globs(planner, cache->spec, FIELD_FILES, &globs) || fail_memory(error);

	ok = ok && check_matches(planner, cache->spec, &globs, error);
	ok = ok && (add_globs(planner, cache->spec, FIELD_OPTIONAL_FILES, &globs) || fail_memory(error));
	if (spec_kind(cache->spec) != KIND_DOWNLOADS)
		ok = ok && (leave_out_own_paths(planner, cache, &globs) || fail_memory(error));
	if (ok && !key_hash_files(&globs, true, &context, part->text, error)) {
		ok = false;
		if (error->kind == ERROR_USAGE && planner->plan->file)
			config_blame(error, planner->plan->file, cache->spec->line, "%s", error->message);
	}
	part->text[FILES_DIGITS] = '\0';
	strings_free(&globs);
	return ok;
}

struct search {
	struct planned *cache;
	const char *stem; /* The parts before the branch. */
	const char *files;
	bool has_commit;
};

static bool add_fallback(const struct search *search, const struct branch *branch, bool same_files)
{
	struct planned *cache = search->cache;
	const char *token = branch->name ? branch->token : NONE;

	return strings_addf(&cache->fallbacks, "%s.%s.%s%s", search->stem, token,
			    same_files ? search->files : "", same_files && search->has_commit ? "." : "") &&
	       strings_addf(&cache->meanings, "%s, with %s lock files",
			    branch->name ? branch->name : "no branch", same_files ? "these" : "any");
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

static bool add_fallbacks(const struct search *search, const struct revision *revision, bool same_files)
{
	bool is_the_key = same_files && !search->has_commit;
	bool ok = is_the_key || add_fallback(search, &revision->branch, same_files);

	for (size_t i = 0; ok && !is_on_base(revision) && i < revision->base_count; i++)
		ok = add_fallback(search, &revision->bases[i], same_files);
	return ok;
}

/* False if out of memory. */
static bool compose(const struct revision *revision, struct planned *cache, const char *stem,
		    const char *files)
{
	enum kind kind = spec_kind(cache->spec);
	struct search search = {
		.cache = cache, .stem = stem, .files = files, .has_commit = kind == KIND_OUTPUTS
	};
	const char *commit = revision->commit ? revision->commit : NONE;
	bool only_same_files = spec_switch(cache->spec, FIELD_SAME_FILES, kind == KIND_INSTALLED);

	cache->is_updated = search.has_commit && !revision->commit;
	cache->key = text_printf("%s.%s.%s%s%s", stem, revision->branch.name ? revision->branch.token : NONE,
				 files, search.has_commit ? "." : "", search.has_commit ? commit : "");
	if (!cache->key || !add_fallbacks(&search, revision, true))
		return false;
	return only_same_files || add_fallbacks(&search, revision, false);
}

bool keys_make(struct planner *planner, struct planned *cache, struct error *error)
{
	struct part system = { "" }, tools = { "" }, paths = { "" }, variant = { "" }, period = { "" },
		    files = { "" };

	cache->is_outputs = spec_kind(cache->spec) == KIND_OUTPUTS;
	cache->has_variant = spec_kind(cache->spec) != KIND_DOWNLOADS;

	bool ok = describe_files(planner, cache, &files, error) && describe_system(&system, error) &&
		  describe_tools(planner, cache, &tools, error) &&
		  describe_paths(planner, cache, &paths, error) &&
		  describe_variant(cache->has_variant ? planner->plan->variant : NULL, &variant, error) &&
		  describe_period(cache, &period, error);

	if (!ok)
		return false;

	char *stem = text_printf("%s.%s.%s.%s.%s.%s", cache->name, system.text, tools.text, paths.text,
				 variant.text, period.text);

	ok = stem && compose(&planner->plan->revision, cache, stem, files.text);
	free(stem);
	return ok || fail_memory(error);
}
