#include "cli/output/results.h"

#include <ctype.h>

#include "cli/output/record.h"

void results_write_report(struct output *json, const struct outcome *outcome)
{
	if (!json->file)
		return;

	json_t *record = record_report(outcome);

	if (outcome->name && json_object_set_new(record, "name", json_string(outcome->name)) != 0) {
		json_decref(record);
		record = NULL;
	}
	output_json(json, record);
}

static bool has_match(const struct task *task)
{
	return task->restore.report.result == REPORT_HIT || task->restore.report.result == REPORT_FALLBACK;
}

/*
 * As in actions/cache, `cache-hit` is empty when nothing matched. Several caches' keys are joined by commas.
 * No key can hold a line break.
 */
static void write_outputs(FILE *file, const char *name, const struct tasks *tasks, enum report_result result)
{
	const char *dash = *name ? "-" : "", *hit = "", *separator = "";

	for (size_t i = 0; i < tasks->count; i++)
		if (has_match(&tasks->items[i]))
			hit = result == REPORT_HIT ? "true" : "false";
	fprintf(file, "%s%scache-hit=%s\n%s%scache-primary-key=", name, dash, hit, name, dash);
	for (size_t i = 0; i < tasks->count; i++)
		fprintf(file, "%s%s", i > 0 ? "," : "", tasks->items[i].cache.key);
	fprintf(file, "\n%s%scache-matched-key=", name, dash);
	for (size_t i = 0; i < tasks->count; i++) {
		if (has_match(&tasks->items[i])) {
			fprintf(file, "%s%s", separator, tasks->items[i].restored.matched_key);
			separator = ",";
		}
	}
	fputc('\n', file);
}

void results_write_outputs(struct output *outputs, const struct tasks *tasks)
{
	if (!outputs->file)
		return;
	write_outputs(outputs->file, "", tasks, tasks_result(tasks));
	for (size_t i = 0; i < tasks->count; i++)
		if (tasks->items[i].name)
			write_outputs(outputs->file, tasks->items[i].name,
				      &(struct tasks){ .items = &tasks->items[i], .count = 1 },
				      tasks->items[i].restore.report.result);
	fflush(outputs->file);
}

void results_variables(const struct tasks *tasks, enum report_result overall, struct strings *variables)
{
	strings_addf(variables, "CACHEPIPE_RESULT=%s", record_result(overall));
	for (size_t i = 0; i < tasks->count; i++) {
		const struct task *task = &tasks->items[i];

		if (!task->name)
			continue;
		strings_addf(variables, "CACHEPIPE_RESULT_%s=%s", task->name,
			     record_result(task->restore.report.result));
		for (char *at = variables->items[variables->count - 1]; *at != '='; at++)
			*at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
	}
}
