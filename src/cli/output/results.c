#include "cli/output/results.h"

#include <ctype.h>

#include "cli/output/record.h"

void results_write_report(struct output *json, const char *command, const struct cache *cache)
{
	static const struct report skipped = { .result = REPORT_SKIPPED };
	static const struct summary_totals idle;

	if (!json->file)
		return;

	json_t *record = cache->passed_over ? record_report(command, &cache->job, &skipped, &idle)
					    : record_report(command, &cache->job, &cache->report, &cache->io);

	if (cache->name && json_object_set_new(record, "name", json_string(cache->name)) != 0) {
		json_decref(record);
		record = NULL;
	}
	output_json(json, record);
}

static bool has_match(const struct cache *cache)
{
	return cache->report.result == REPORT_HIT || cache->report.result == REPORT_FALLBACK;
}

/*
 * As in actions/cache, `cache-hit` is empty when nothing matched. Several caches' keys are joined by commas.
 * No key can hold a line break.
 */
static void write_outputs(FILE *file, const char *name, const struct caches *caches,
			  enum report_result result)
{
	const char *dash = *name ? "-" : "", *hit = "", *separator = "";

	for (size_t i = 0; i < caches->count; i++)
		if (has_match(&caches->items[i]))
			hit = result == REPORT_HIT ? "true" : "false";
	fprintf(file, "%s%scache-hit=%s\n%s%scache-primary-key=", name, dash, hit, name, dash);
	for (size_t i = 0; i < caches->count; i++)
		fprintf(file, "%s%s", i > 0 ? "," : "", caches->items[i].job.key);
	fprintf(file, "\n%s%scache-matched-key=", name, dash);
	for (size_t i = 0; i < caches->count; i++) {
		if (has_match(&caches->items[i])) {
			fprintf(file, "%s%s", separator, caches->items[i].report.matched_key);
			separator = ",";
		}
	}
	fputc('\n', file);
}

void results_write_outputs(struct output *outputs, const struct caches *caches)
{
	if (!outputs->file)
		return;
	write_outputs(outputs->file, "", caches, caches_result(caches));
	for (size_t i = 0; i < caches->count; i++)
		if (caches->items[i].name)
			write_outputs(outputs->file, caches->items[i].name,
				      &(struct caches){ .items = &caches->items[i], .count = 1 },
				      caches->items[i].report.result);
	fflush(outputs->file);
}

void results_variables(const struct caches *caches, enum report_result overall, struct strings *variables)
{
	strings_addf(variables, "CACHEPIPE_RESULT=%s", record_result(overall));
	for (size_t i = 0; i < caches->count; i++) {
		const struct cache *cache = &caches->items[i];

		if (!cache->name)
			continue;
		strings_addf(variables, "CACHEPIPE_RESULT_%s=%s", cache->name,
			     record_result(cache->report.result));
		for (char *at = variables->items[variables->count - 1]; *at != '='; at++)
			*at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
	}
}
