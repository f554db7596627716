#include "cli/output/outcome.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/command/run.h"
#include "cli/output/advice.h"
#include "cli/output/log.h"
#include "cli/output/stall.h"

struct phrase {
	char text[4096];
};

static double seconds(int64_t duration)
{
	return (double)duration / (double)SECOND;
}

/* "KEY from STORE", where the store has keys. */
static struct phrase place(const char *key, const char *preposition, const struct store *store)
{
	const char *name = store_name(store);
	struct phrase phrase;

	if (store_has(store, STORE_PIPE))
		name = strcmp(preposition, "to") == 0 ? "standard output" : "standard input";
	snprintf(phrase.text, sizeof(phrase.text), "%s %s %s",
		 store_has(store, STORE_ONE_OBJECT) ? "the archive" : key, preposition, name);
	return phrase;
}

static const char *show_key(const struct outcome *outcome, const char *key)
{
	return outcome->hides_keys ? outcome->name : key;
}

const char *outcome_title(const struct outcome *outcome)
{
	return show_key(outcome, outcome->cache->key);
}

static void log_match(const struct outcome *outcome)
{
	enum command command = outcome->command;
	const struct report *report = outcome->report;
	const struct restored *restored = &outcome->restored;
	bool was_restored = command == COMMAND_RESTORE && report->transferred;
	struct phrase match = place(show_key(outcome, restored->matched_key), was_restored ? "from" : "in",
				    restored->matched_store);
	const char *verb = was_restored ? "Restored" : "Found";
	const char *aside = command == COMMAND_RESTORE && !was_restored ? "; nothing was restored" : "";

	if (restored->kept_existing)
		aside = report->transferred ? "; the entries that were there already were left alone"
					    : "; nothing was restored, because the paths are not empty";
	if (command == COMMAND_VERIFY && report->transferred)
		verb = "Verified";
	if (command == COMMAND_EXPORT && report->transferred)
		verb = "Exported";
	if (report->result == REPORT_HIT)
		log_info("%s %s (exact hit)%s", verb, match.text, aside);
	else if (report->result == REPORT_MISS)
		log_info("%s %s%s", verb, match.text, aside);
	else if (restored->short_of_path && strcmp(restored->matched_key, outcome->cache->key) == 0)
		log_info("%s %s (a fallback: it was saved without some of the PATHs)%s", verb, match.text,
			 aside);
	else if (!outcome->hides_keys)
		log_info("%s %s (a fallback for %s)%s", verb, match.text, outcome->cache->key, aside);
	else
		log_info("%s %s (a fallback)%s", verb, match.text, aside);
}

static void log_damage(const struct outcome *outcome)
{
	const struct restored *restored = &outcome->restored;
	const struct store *store = restored->matched_store;

	if (outcome->command == COMMAND_SAVE || !restored->matched_key || store_has(store, STORE_ONE_OBJECT))
		return;
	if (run_matched_own_key(outcome->agent, outcome->cache, &outcome->restored))
		log_info("The next save of %s on this agent replaces it; so does any with --overwrite",
			 restored->matched_key);
	else
		log_info("To stop falling back to %s, remove it with cachepipe rm, or save it again with "
			 "--overwrite",
			 place(restored->matched_key, "in", store).text);
}

static void log_exists(const struct outcome *outcome)
{
	const struct saved *saved = &outcome->saved;
	struct phrase own = place(outcome_title(outcome), "in", outcome->agent->store);

	if (!saved->is_unchanged)
		log_info("Not saved: %s already exists (--overwrite replaces it)", own.text);
	else if (outcome->hides_keys)
		log_info("Nothing to add to %s: it is up to date", outcome_title(outcome));
	else if (saved->parent_key && strcmp(saved->parent_key, outcome->cache->key) != 0)
		log_info("Not saved: nothing has changed since %s was restored", saved->parent_key);
	else
		log_info("Not saved: %s already exists, and nothing has changed", outcome->cache->key);
}

static void log_empty(const struct outcome *outcome)
{
	const char *title = outcome_title(outcome);
	const struct cache *cache = outcome->cache;
	size_t more = cache->paths.count - 1;

	if (!cache->key_facts)
		log_info("Not saving %s: every PATH is missing or left out",
			 place(title, "to", outcome->agent->store).text);
	else if (more == 0)
		log_info("Not saving %s: there is nothing in %s", title, cache->paths.items[0]);
	else
		log_info("Not saving %s: there is nothing in %s, nor in %s%s", title, cache->paths.items[0],
			 cache->paths.items[1], more > 1 ? " and its other paths" : "");
}

static void log_result(const struct outcome *outcome)
{
	const char *title = outcome_title(outcome);
	const struct agent *agent = outcome->agent;
	const struct report *report = outcome->report;
	const struct saved *saved = &outcome->saved;

	switch (report->result) {
	case REPORT_HIT:
	case REPORT_FALLBACK:
		log_match(outcome);
		break;
	case REPORT_MISS:
		if (outcome->restored.kept_existing)
			log_match(outcome);
		else
			log_info("Cache miss for %s", place(title, "in", agent->store).text);
		break;
	case REPORT_SAVED:
		log_info("Saved %s", place(title, "to", agent->store).text);
		if (saved->trimmed_units > 0)
			log_info("Left out %" PRIu64 " unused %s", saved->trimmed_units,
				 units_entries(saved->trimmed_units));
		if (report->has_no_files &&
		    !(outcome->cache->key_facts && outcome->cache->paths_are_optional))
			log_warning("the PATHs held directories but no file; a save with files will replace "
				    "this one");
		break;
	case REPORT_EXISTS:
		log_exists(outcome);
		break;
	case REPORT_EMPTY:
		log_empty(outcome);
		break;
	case REPORT_SKIPPED:
		log_info("Skipped saving %s: %s", place(title, "to", agent->store).text,
			 saved->holds_secret ? "it holds a secret" : "the store is read-only (--read-only)");
		break;
	case REPORT_ERROR:
		if (report->error.kind == ERROR_CORRUPT)
			log_damage(outcome);
		break;
	}
}

static enum advice_store kind_of(const struct store *store)
{
	if (store_has(store, STORE_PIPE))
		return ADVICE_PIPE;
	if (store_local_path(store))
		return ADVICE_DIRECTORY;
	return store_has(store, STORE_PARTS) ? ADVICE_PARTS : ADVICE_HTTP;
}

static void log_reuse(const struct outcome *outcome)
{
	const struct report *report = outcome->report;
	struct units_text reused = units_size(report->reused_bytes), all = units_size(report->content_bytes);

	if (outcome->saved.parent_key)
		log_info("Reused %s of %s from %s", reused.text, all.text,
			 !outcome->hides_keys ? outcome->saved.parent_key : "an earlier save");
	else if (report->reused_bytes > 0)
		log_info("Reused %s of %s, which this agent had already", reused.text, all.text);
}

static void log_stalls(const struct outcome *outcome)
{
	const struct report *report = outcome->report;
	const struct restored *restored = &outcome->restored;
	const struct spill *spill = &report->spill;
	const struct report_split *split = &restored->split;
	bool saving = outcome->command == COMMAND_SAVE;
	struct advice_facts facts = { .report = report,
				      .io = &outcome->io,
				      .saving = saving,
				      .store = kind_of(saving ? outcome->agent->store
							      : restored->matched_store),
				      .agent = outcome->agent,
				      .at_once = outcome->at_once,
				      .foreign = restored->foreign,
				      .cores = machine_cores(),
				      .machine_memory = machine_memory() };

	log_info("%s", stall_line(report, saving).text);
	log_reuse(outcome);
	log_info("%s", advice_line(&facts).text);
	if (spill->bytes > 0)
		log_info("Spilled %s to %s - writing %.2fs, reading back %.2fs, processing %.2fs",
			 units_size(spill->bytes).text, outcome->agent->spill_directory,
			 seconds(spill->write_time), seconds(spill->read_time), seconds(spill->process_time));
	log_detail("Workers: %u, connections: at most %u", report->workers, report->connections);
	for (size_t i = 0; i < split->arm_count; i++)
		log_detail("Arm %zu: %" PRIu64 " %s from %" PRIu64 ", workers: %u, %.3fs", i + 1,
			   split->arms[i].entries, units_entries(split->arms[i].entries),
			   split->arms[i].first_entry, split->arms[i].workers,
			   seconds(split->arms[i].elapsed));
	if (split->arm_count > 0)
		log_detail("Marshalling: %.3fs", seconds(split->marshal_time));
}

static void log_sources(const struct report_sources *sources)
{
	uint64_t changed = sources->count - sources->unchanged;

	if (changed == 0)
		log_info("Sources: %" PRIu64 " of %" PRIu64 " unchanged", sources->unchanged, sources->count);
	else
		log_info("Sources: %" PRIu64 " of %" PRIu64 " unchanged; to be built anew: %s%s",
			 sources->unchanged, sources->count, sources->first_changed,
			 changed > 1 ? " and others" : "");
	if (sources->left_alone[0])
		log_info("Source times were not put back: %s", sources->left_alone);
}

void outcome_log_io(const struct summary_totals *io)
{
	log_detail("Store I/O:");
	log_detail("  operations   %" PRIu64, io->operations);
	log_detail("  requests     %" PRIu64 ", at most %u at once", io->requests, io->peak);
	log_detail("  retries      %" PRIu64, io->retries);
	log_detail("  errors       %" PRIu64, io->errors);
	log_detail("  requested    %s", units_size(io->requested_bytes).text);
	log_detail("  transferred  %s", units_size(io->transferred_bytes).text);
	log_detail("  busy         %.3fs, at %s/s", seconds(io->busy),
		   units_size(summary_bandwidth(io)).text);
}

void outcome_log(const struct outcome *outcome)
{
	enum command command = outcome->command;
	const struct report *report = outcome->report;
	const struct restored *restored = &outcome->restored;
	bool moved = report->transferred && report->result != REPORT_ERROR && report->result != REPORT_EXISTS;

	log_result(outcome);
	for (size_t i = 0; !store_has(outcome->agent->store, STORE_ONE_OBJECT) && i < restored->tried.count;
	     i++)
		(report->result == REPORT_MISS && !outcome->hides_keys ? log_info : log_detail)(
			"  tried %s", restored->tried.items[i]);
	if (moved && (command == COMMAND_SAVE || command == COMMAND_RESTORE))
		log_stalls(outcome);
	if (restored->sources.were_judged)
		log_sources(&restored->sources);
	if (moved && command == COMMAND_VERIFY)
		log_info("Every check passed: %" PRIu64 " %s, %s packed as %s, in %.2fs", report->entries,
			 units_entries(report->entries), units_size(report->content_bytes).text,
			 units_size(report->archive_bytes).text, seconds(ledger_elapsed(&report->ledger)));
	outcome_log_io(&outcome->io);
}
