/*
 * Which caches a job uses. Downloads and results are checked by their own tools, so they always are. Outputs
 * and installed trees are only as right as their keys, so someone has to ask for them.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/name.h"
#include "project/built_in/built_in.h"

void choose_set_aside(struct planned *cache, enum planned_state state, const char *format, ...)
{
	va_list arguments;

	cache->state = state;
	cache->trouble.kind = ERROR_FAILED;
	va_start(arguments, format);
	vsnprintf(cache->trouble.message, sizeof(cache->trouble.message), format, arguments);
	va_end(arguments);
}

static bool only_names_group(const struct planner *planner, const struct spec *spec)
{
	for (size_t i = 0; i < spec->groups.count; i++)
		if (strings_have(planner->request.only, spec->groups.items[i]))
			return true;
	return false;
}

bool choose_is_selected(const struct planner *planner, const struct spec *spec)
{
	const struct strings *only = planner->request.only;

	return only->count == 0 || strings_have(only, spec_text(spec, FIELD_NAME)) ||
	       only_names_group(planner, spec);
}

bool choose_command_names(const struct planner *planner, const char *word)
{
	for (size_t i = 0; i < planner->words.count; i++)
		if (strcmp(name_leaf(planner->words.items[i]), word) == 0)
			return true;
	return false;
}

static bool is_asked_for_by_name(const struct planner *planner, const struct spec *spec)
{
	if (spec_is_users(spec) || strings_have(planner->request.only, spec_text(spec, FIELD_NAME)))
		return true;
	return spec->is_whole_preset && (spec->line > 0 || only_names_group(planner, spec));
}

/* How many of `count` words a phrase such as "npm ci" takes from their start; 0 if they start otherwise. */
static size_t match_phrase(const char *phrase, char *const *words, size_t count)
{
	AUTO_FREE char *copy = text_copy(phrase);
	size_t taken = 0;

	for (char *rest = copy, *wanted; (wanted = strsep(&rest, " ")); taken++)
		if (taken == count || strcmp(taken == 0 ? name_leaf(words[0]) : words[taken], wanted) != 0)
			return 0;
	return taken;
}

/* `allowed` has "--name" for a switch, and "--name=" for an option with a value. */
static bool are_all_allowed(char *const *words, const struct strings *allowed)
{
	for (; *words; words++) {
		AUTO_FREE char *with_value = text_printf("%.*s=", (int)strcspn(*words, "="), *words);

		if (strings_have(allowed, *words))
			continue;
		if (!strings_have(allowed, with_value) || (!strchr(*words, '=') && !*++words))
			return false;
	}
	return true;
}

/* Whether the command is the tool's own install, with no option that makes it do anything else. */
static bool is_the_install(const struct planner *planner, const struct spec *spec)
{
	const struct strings *installs = spec_list(spec, FIELD_INSTALL);
	char **command = planner->request.command;
	size_t count = 0;

	if (!command || strcmp(spec_directory(spec), ".") != 0)
		return false;
	while (command[count])
		count++;
	for (size_t i = 0; i < installs->count; i++) {
		size_t taken = match_phrase(installs->items[i], command, count);

		if (taken > 0 && are_all_allowed(command + taken, spec_list(spec, FIELD_INSTALL_OPTIONS)))
			return true;
	}
	return false;
}

/* The part of the command that would start by deleting the tree; or NULL. */
static const char *find_deleter(const struct planner *planner, const struct spec *spec)
{
	const struct strings *phrases = spec_list(spec, FIELD_DELETED_BY), *words = &planner->words;

	for (size_t i = 0; i < phrases->count; i++)
		for (size_t j = 0; j < words->count; j++)
			if (match_phrase(phrases->items[i], words->items + j, words->count - j) > 0)
				return phrases->items[i];
	return NULL;
}

bool choose_command_deletes(const struct planner *planner, const struct spec *spec)
{
	return find_deleter(planner, spec) != NULL;
}

static void choose_installed(struct planner *planner, struct planned *cache, bool is_asked_for)
{
	const struct plan_request *request = &planner->request;
	const struct built_in *built_in = built_in_of(cache);
	const char *install = spec_text(cache->spec, FIELD_INSTALL);
	const char *deleter = find_deleter(planner, cache->spec);
	struct error obstacle;

	cache->is_the_install = is_the_install(planner, cache->spec);

	/* A tree without a known install is the user's own, and stands for whatever command is in its key. */
	cache->proves_work_done = spec_is_users(cache->spec) && !install;
	if (!request->command || (cache->is_the_install && request->skip_on_hit))
		cache->proves_work_done = true;

	if (!is_asked_for && !(request->command && cache->proves_work_done)) {
		if (install)
			choose_set_aside(cache, PLANNED_UNASKED,
					 "an installed tree is used only by run --skip-on-hit -- %s, or with "
					 "--reuse-outputs",
					 install);
		else
			choose_set_aside(cache, PLANNED_UNASKED,
					 "an installed tree is used only with --reuse-outputs");
		return;
	}
	if (cache->proves_work_done && built_in->may_skip_install &&
	    !built_in->may_skip_install(planner, cache, &obstacle)) {
		cache->proves_work_done = false;
		if (!is_asked_for || request->command)
			choose_set_aside(cache, PLANNED_NEEDLESS, "the install cannot be skipped, since %s",
					 obstacle.message);
	} else if (deleter && !cache->proves_work_done) {
		choose_set_aside(cache, PLANNED_NEEDLESS, "%s would only delete it", deleter);
	}
}

void choose_use(struct planner *planner, struct planned *cache)
{
	bool is_asked_for = planner->request.reuse_outputs || is_asked_for_by_name(planner, cache->spec);

	if (cache->kind == KIND_INSTALLED)
		choose_installed(planner, cache, is_asked_for);
	else if (cache->kind == KIND_OUTPUTS && is_asked_for)
		cache->proves_work_done = true;
	else if (cache->kind == KIND_OUTPUTS)
		choose_set_aside(cache, PLANNED_UNASKED,
				 "a build's outputs are used only with --reuse-outputs or --only %s",
				 cache->name);
}
