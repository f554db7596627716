#include "cli/output/record.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/escape.h"

const char *record_result(enum report_result result)
{
	static const char *const names[] = {
		[REPORT_ERROR] = "error", [REPORT_HIT] = "hit",         [REPORT_FALLBACK] = "fallback",
		[REPORT_MISS] = "miss",   [REPORT_SAVED] = "saved",     [REPORT_EXISTS] = "exists",
		[REPORT_EMPTY] = "empty", [REPORT_SKIPPED] = "skipped",
	};

	return names[result];
}

void record_append(json_t **array, json_t *item)
{
	if (json_array_append_new(*array, item) != 0) {
		json_decref(*array);
		*array = NULL;
	}
}

struct record_time record_time(int64_t when)
{
	struct record_time time = { "?" };
	struct tm parts;

	if (gmtime_r(&(time_t){ when }, &parts))
		strftime(time.text, sizeof(time.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
	return time;
}

static json_t *seconds(int64_t duration)
{
	return duration ? json_real((double)duration / (double)SECOND) : json_integer(0);
}

static json_t *without_secrets(const char *text)
{
	if (!text)
		return json_null();

	AUTO_FREE char *copy = text_copy(text);

	escape_hide_signatures(copy);

	return escape_json(copy);
}

/* clang-format off */
static json_t *record_stall(const struct ledger *ledger)
{
	return json_pack("{so so so}",
		"files_s", seconds(ledger->spent[STAGE_FILES]),
		"codec_s", seconds(ledger->spent[STAGE_CODEC]),
		"network_s", seconds(ledger->spent[STAGE_NETWORK]));
}

static json_t *record_spill(const struct spill *spill)
{
	return json_pack("{sI so so so}",
		"bytes", (json_int_t)spill->bytes,
		"write_s", seconds(spill->write_time),
		"read_s", seconds(spill->read_time),
		"process_s", seconds(spill->process_time));
}

static json_t *record_io(const struct summary_totals *io)
{
	return json_pack("{so sI sI sI sI sI sI sI}",
		"busy_s", seconds(io->busy),
		"busy_bytes_per_s", (json_int_t)summary_bandwidth(io),
		"operations", (json_int_t)io->operations,
		"requests", (json_int_t)io->requests,
		"requested_bytes", (json_int_t)io->requested_bytes,
		"transferred_bytes", (json_int_t)io->transferred_bytes,
		"retries", (json_int_t)io->retries,
		"errors", (json_int_t)io->errors);
}

static json_t *record_split(const struct report_split *split)
{
	json_t *arms = json_array();

	for (size_t i = 0; i < split->arm_count; i++)
		record_append(&arms, json_pack("{sI sI sI so}",
			"first_entry", (json_int_t)split->arms[i].first_entry,
			"entries", (json_int_t)split->arms[i].entries,
			"workers", (json_int_t)split->arms[i].workers,
			"elapsed_s", seconds(split->arms[i].elapsed)));
	return json_pack("{so so}", "marshal_s", seconds(split->marshal_time), "arms", arms);
}

json_t *record_report(const struct outcome *outcome)
{
	const struct report *report = outcome->report;
	const struct saved *saved = &outcome->saved;
	const char *command = outcome->command == COMMAND_NONE ? NULL : options_commands[outcome->command].name;

	return json_pack("{so ss so so so so sb so so sI sI sI sI sI sI sI sb so so so so}",
		"command", escape_json(command),
		"result", record_result(report->result),
		"key", without_secrets(outcome->cache->key),
		"matched_key", without_secrets(outcome->restored.matched_key),
		"parent_key", without_secrets(saved->parent_key),
		"signer", escape_json(report->signer.text[0] ? report->signer.text : NULL),
		"encrypted", outcome->agent->encryption.identities.count > 0,
		"error", without_secrets(report->result == REPORT_ERROR ? report->error.message : NULL),
		"elapsed_s", seconds(ledger_elapsed(&report->ledger)),
		"entries", (json_int_t)report->entries,
		"files", (json_int_t)report->files,
		"archive_bytes", (json_int_t)report->archive_bytes,
		"content_bytes", (json_int_t)report->content_bytes,
		"reused_bytes", (json_int_t)report->reused_bytes,
		"trimmed_entries", (json_int_t)saved->trimmed_units,
		"withheld_entries", (json_int_t)saved->withheld_units + saved->holds_secret,
		"kept_existing", outcome->restored.kept_existing,
		"stall", record_stall(&report->ledger),
		"spill", record_spill(&report->spill),
		"io", record_io(&outcome->io),
		"split", record_split(&outcome->restored.split));
}

json_t *record_object(const struct store_object *object, const char *store)
{
	json_t *record = json_pack("{so sI ss}",
		"key", escape_json(object->key),
		"bytes", (json_int_t)object->size,
		"modified", record_time(object->modified / SECOND).text);

	if (!store || json_object_set_new(record, "store", escape_json(store)) == 0)
		return record;
	json_decref(record);
	return NULL;
}
/* clang-format on */
