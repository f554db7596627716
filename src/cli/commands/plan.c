#include "cli/commands/plan.h"

#include <string.h>

#include "cachepipe/base/text/escape.h"
#include "cachepipe/project/steps.h"
#include "cli/commands/auto.h"
#include "cli/output/record.h"

/* Longer lists are cut short for people, unless they ask for details. */
#define MOST_LINES 8

static void print_line(const char *label, const char *text)
{
	printf("  %-10s", label);
	escape_print(stdout, text);
	putchar('\n');
}

static void print_list(const char *label, const struct strings *list, bool in_full)
{
	size_t shown = in_full || list->count <= MOST_LINES ? list->count : MOST_LINES - 1;

	for (size_t i = 0; i < shown; i++)
		print_line(i == 0 ? label : "", list->items[i]);
	if (shown < list->count)
		printf("  %-10sand %zu more (-v lists them)\n", "", list->count - shown);
}

static void print_search(const struct planned *cache)
{
	print_line("key", cache->key);
	for (size_t i = 0; i < cache->fallbacks.count; i++) {
		printf("  %-10s%zu. ", i == 0 ? "then" : "", i + 1);
		escape_print(stdout, cache->meanings.items[i]);
		printf("\n  %-13s%s\n", "", cache->fallbacks.items[i]);
	}
}

static bool is_restored_clean(const struct planned *cache)
{
	return cache->state == PLANNED_READY && steps_any_match_will_do(cache) && steps_replaces_clean(cache);
}

static const char *describe_restore(const struct planned *cache)
{
	if (steps_any_match_will_do(cache))
		return "only into empty paths, or in place of an install that is skipped";
	return cache->is_one_unit ? "only into empty paths" : "adds the entries that are absent";
}

static void print_cache(const struct planned *cache, bool in_full)
{
	printf("\n%s (%s)\n", cache->name, plan_kinds[cache->kind]);
	print_line("why", cache->origin);
	if (cache->state != PLANNED_READY) {
		print_line(cache->state == PLANNED_FAILED ? "fails" : "left out", cache->trouble.message);
		return;
	}
	print_list("paths", &cache->paths, in_full);
	print_list("without", &cache->excludes, in_full);
	print_list("entries", &cache->units, in_full);
	print_list("sources", &cache->sources, in_full);
	print_list("files", &cache->files, in_full);
	print_list("tools", &cache->tools, in_full);
	print_line("restore", describe_restore(cache));
	if (cache->keep_unused)
		printf("  %-10swhat goes unused for %s\n", "drops", cache->keep_unused);
	print_list("sets", &cache->variables, in_full);
	if (cache->fresh_every)
		printf("  %-10severy %s\n", "afresh", cache->fresh_every);
	print_search(cache);
}

static void print_plan(const struct plan *plan, bool in_full)
{
	const struct revision *revision = &plan->revision;

	printf("This job, according to %s\n", revision->ci ? revision->ci : "git");
	print_line("branch", revision->branch.name ? revision->branch.name : "not known");
	for (size_t i = 0; i < revision->base_count; i++)
		print_line(i == 0 ? "base" : "or", revision->bases[i].name);
	print_line("commit", revision->commit ? revision->commit : "not known");
	print_line("variant", plan->variant ? plan->variant : "none");
	for (size_t i = 0; i < plan->count; i++)
		print_cache(&plan->items[i], in_full);
}

static json_t *record_strings(const struct strings *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		record_append(&array, escape_json(list->items[i]));
	return array;
}

static json_t *record_variables(const struct strings *variables)
{
	json_t *object = json_object();

	for (size_t i = 0; i < variables->count; i++) {
		const char *setting = variables->items[i];
		size_t length = strcspn(setting, "=");

		if (json_object_setn_new(object, setting, length, escape_json(setting + length + 1)) != 0)
			memory_exhausted();
	}
	return object;
}

/* clang-format off */
static json_t *record_cache(const struct planned *cache)
{
	bool is_ready = cache->state == PLANNED_READY;

	return json_pack("{ss ss so so so so so so so so so so sb so so so so}",
		"name", cache->name,
		"kind", plan_kinds[cache->kind],
		"why", escape_json(cache->origin),
		"left_out", escape_json(is_ready ? NULL : cache->trouble.message),
		"key", escape_json(is_ready ? cache->key : NULL),
		"fallbacks", record_strings(&cache->fallbacks),
		"fallback_reasons", record_strings(&cache->meanings),
		"paths", record_strings(&cache->paths),
		"excludes", record_strings(&cache->excludes),
		"sources", record_strings(&cache->sources),
		"files", record_strings(&cache->files),
		"tools", record_strings(&cache->tools),
		"clean", is_restored_clean(cache),
		"entries", record_strings(&cache->units),
		"keep_unused", escape_json(cache->keep_unused),
		"set_env", record_variables(&cache->variables),
		"fresh_every", escape_json(cache->fresh_every));
}

static json_t *record_plan(const struct plan *plan)
{
	const struct revision *revision = &plan->revision;
	json_t *bases = json_array(), *caches = json_array();

	for (size_t i = 0; i < revision->base_count; i++)
		record_append(&bases, escape_json(revision->bases[i].name));
	for (size_t i = 0; i < plan->count; i++)
		record_append(&caches, record_cache(&plan->items[i]));
	return json_pack("{so so so so so so so}",
		"config", escape_json(plan->file),
		"ci", escape_json(revision->ci),
		"branch", escape_json(revision->branch.name),
		"base_branches", bases,
		"commit", escape_json(revision->commit),
		"variant", escape_json(plan->variant),
		"caches", caches);
}
/* clang-format on */

static bool print_yaml(const struct plan *plan, struct error *error)
{
	struct buffer text = { 0 };
	bool ok = plan_write_yaml(plan, &text, error);

	if (ok)
		fputs(buffer_text(&text), stdout);
	buffer_free(&text);
	return ok;
}

int plan_command(struct session *session)
{
	const struct plan *plan = &session->plan;
	struct error error;

	if (!auto_make_plan(session, &error))
		return session_fail(session, COMMAND_PLAN, &error);
	auto_warn_if_idle(session);
	if (session->options->yaml && !print_yaml(plan, &error))
		return session_fail(session, COMMAND_PLAN, &error);
	if (!session->options->yaml && !session->json.is_stdout)
		print_plan(plan, session->options->verbosity > 0);
	if (session->json.file)
		output_json(&session->json, record_plan(plan));
	return STATUS_DONE;
}

int plan_print_variables(struct session *session)
{
	CLEANUP(strings_free) struct strings variables = { 0 };
	struct error error;

	if (!auto_make_plan(session, &error))
		return session_fail(session, COMMAND_ENV, &error);
	plan_variables(&session->plan, &variables);
	for (size_t i = 0; !session->json.is_stdout && i < variables.count; i++) {
		const char *setting = variables.items[i], *value = strchr(setting, '=') + 1;
		AUTO_FREE char *word = escape_for_shell(value);

		printf("export %.*s%s\n", (int)(value - setting), setting, word);
	}
	if (session->json.file)
		output_json(&session->json, record_variables(&variables));
	return STATUS_DONE;
}
