#include "restore/search.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/job/lookup.h"
#include "cachepipe/job/packs.h"
#include "cachepipe/job/suspect.h"
#include "restore/incremental/state_update.h"
#include "restore/sink/verifier.h"
#include "restore/source/source.h"

/* How often an object may be replaced while it is being read. */
#define ATTEMPTS 3

/* What is known of the packs of an exact match that this agent could restore without them. */
enum packs_finding {
	PACKS_PRESENT, /* Or the match needs none. */
	PACKS_LOST,
	PACKS_UNKNOWN, /* The store could not be asked, which says nothing against the cache. */
};

struct search {
	const struct job *job;
	const struct restore_request *request;
	enum search_purpose purpose;
	struct sink *sink;
	struct report *report;
	struct restored restored;
	enum packs_finding packs;

	struct sink *open_sink; /* Or NULL. While one is open, so is the reading. */
	struct reading reading;

	struct match damaged; /* The last damaged match. It is the error unless another follows. */
	struct error damage;
	bool is_damage_told;
	struct match fileless; /* The first fallback that held only directories. */
};

/* What came of trying a match. */
enum verdict {
	VERDICT_TAKEN,
	VERDICT_FILELESS,
	VERDICT_GONE,
	VERDICT_FAILED, /* The report has the error. */
};

/* Reading one match */

/*
 * Where signatures matter and the store serves ranges, the signed index is read first. Each frame is then
 * held to it before it is unpacked, so a forger's bytes reach no parser, no limit and no disk.
 */
static bool is_signature_checked_first(const struct reading *reading)
{
	return trust_is_required(&reading->job->agent->trust) &&
	       download_can_seek(reading->archive.download) && !reading->archive.copy.write;
}

static bool read_header(struct reading *reading, struct error *error)
{
	if (!stored_archive_read_header(&reading->archive, error))
		return false;
	if (!stored_archive_check_claim(&reading->archive, error))
		return false;
	if (!is_signature_checked_first(reading))
		return true;
	return stored_archive_read_index(&reading->archive, error) &&
	       stored_archive_check_signature(&reading->archive, error);
}

static const struct source *choose_for_manifest(enum sink_need need)
{
	if (need == SINK_NEEDS_INDEX)
		return &source_manifest_only;
	return need == SINK_NEEDS_NAMES ? &source_manifest_names : &source_manifest;
}

/* The source for an archive of ours whose header has been read. */
static const struct source *choose_by_need(const struct sink *sink, enum sink_need need)
{
	const struct reading *reading = sink->reading;

	if (stored_archive_is_incremental(&reading->archive))
		return choose_for_manifest(need);
	if (!download_can_seek(reading->archive.download) || reading->archive.copy.write)
		return &source_stream;
	if (need == SINK_NEEDS_INDEX)
		return &source_index_only;

	/* The signed index has been read already. */
	if (trust_is_required(&reading->job->agent->trust))
		return &source_indexed;

	/* Reading straight through saves the round trip for the index. */
	bool skips_frames = need == SINK_NEEDS_SOME || reading->local_cache || source_should_split(sink);

	return skips_frames ? &source_indexed : &source_stream;
}

/* Lets the sink choose from the header. NULL on failure. */
static const struct source *choose_source(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	enum sink_need need;

	if (!sink->type->choose(sink, &need, error))
		return NULL;
	if (sink->type->may_use_local_cache)
		reading->local_cache = local_cache_open(reading->job->agent);
	ledger_tap(reading->ledger, STAGE_FILES);
	return choose_by_need(sink, need);
}

static bool read_ours(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	if (!read_header(reading, error))
		return false;

	const struct source *source = choose_source(sink, error);

	if (!source)
		return false;
	if (source->index == SOURCE_NEEDS_MANIFEST) {
		/* The manifest comes with an index of its own, and is believed only once that has passed. */
		if (!stored_archive_read_manifest(&reading->archive, error) ||
		    !stored_archive_check_signature(&reading->archive, error))
			return false;

		/* What is fetched of the packs is added to the total as it becomes known. */
		reading->job->progress->archive_total = reading->job->progress->archive_bytes;
		return source->read(sink, error);
	}
	if (source->index == SOURCE_NEEDS_INDEX) {
		if (!stored_archive_read_index(&reading->archive, error) ||
		    !stored_archive_read_attachments(&reading->archive, error))
			return false;
	}
	if (!source->read(sink, error))
		return false;
	return is_signature_checked_first(reading) ||
	       stored_archive_check_signature(&reading->archive, error);
}

static bool read_foreign(struct sink *sink, struct error *error)
{
	const struct reading *reading = sink->reading;

	/* Another tool's archive has no header, and so claims no signer. */
	if (!stored_archive_check_claim(&reading->archive, error))
		return false;
	return source_foreign.read(sink, error);
}

/*
 * Reads all that the sink needs from the download in `sink->reading`, and checks it. The sink is open, and
 * has shown nothing when this returns: the caller may yet decide not to let it finish.
 */
static bool read_match(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	uint64_t size = download_size(reading->archive.download);

	if (!download_check(reading->archive.download, error))
		return false;
	reading->job->progress->archive_total = size == DOWNLOAD_END ? 0 : size;
	reading->foreign = !stored_archive_is_ours(&reading->archive);
	return reading->foreign ? read_foreign(sink, error) : read_ours(sink, error);
}

/* Going through the matches */

static void close_sink(struct search *search)
{
	struct sink *sink = search->open_sink;

	if (!sink)
		return;
	sink->type->close(sink);
	sink->reading = NULL;
	reading_close(&search->reading);
	search->open_sink = NULL;
}

/* Does nothing if this sink is open already. */
static bool open_sink(struct search *search, struct sink *sink)
{
	struct report *report = search->report;

	if (search->open_sink == sink)
		return true;
	close_sink(search);
	reading_open(&search->reading, search->job, search->request, &report->ledger, &report->spill);
	search->open_sink = sink;
	sink->reading = &search->reading;

	bool ok = sink->type->open(sink, &report->error);

	ledger_tap(&report->ledger, STAGE_FILES);
	return ok;
}

static bool is_exact(const struct search *search, const struct match *match)
{
	return strcmp(match->key, search->job->cache->key) == 0;
}

static bool is_to_be_read(const struct search *search, const struct match *match)
{
	return !search->request->lookup_only && (is_exact(search, match) || !search->request->exact_only);
}

/* A cache without files is most likely what a failed job left, and an older one is worth more. */
static bool may_have_better_match(const struct search *search, const struct match *match)
{
	return search->purpose == SEARCH_TO_USE && !is_exact(search, match) && match != &search->fileless;
}

static void report_reading(struct search *search, const struct reading *reading)
{
	struct report *report = search->report;

	search->restored.foreign = reading->foreign;
	budget_note(&reading->budget, report);
	search->restored.split = reading->split;
	report->signer = reading->archive.signer;
	report->has_no_files = reading_has_no_files(reading);
}

/*
 * A hit lets a job skip its save. So a restore that did not have to fetch all of an incremental cache, thanks
 * to the old tree or the local cache, sees that the packs are there before it calls the match a hit.
 */
static enum packs_finding look_for_packs(struct reading *reading)
{
	const struct job *job = reading->job;

	if (!stored_archive_is_incremental(&reading->archive) || !store_packs(reading->archive.store))
		return PACKS_PRESENT;
	if (reading->reused_bytes == 0 && !reading->local_cache &&
	    job->progress->entries == reading->archive.manifest.stats.entries)
		return PACKS_PRESENT;

	struct pack_check check = { .agent = job->agent,
				    .holder = reading->archive.store,
				    .set = &reading->archive.manifest.set,
				    .count = reading->archive.manifest.set.packs.count,
				    .connections = reading->budget.transfer.connections,
				    .cancel = &reading->cancel };
	struct error error;
	bool is_answered = packs_count_lost(&check, &error);

	ledger_tap(reading->ledger, STAGE_NETWORK);
	if (!is_answered) {
		if (!cancel_raised(&reading->cancel))
			warning(job->agent->warnings,
				"%s is no hit, since its packs could not be looked for: %s", job->cache->key,
				error.message);
		return PACKS_UNKNOWN;
	}
	if (!check.lost)
		return PACKS_PRESENT;
	packs_fail_lost(check.lost->name, &error);
	warning(job->agent->warnings, "%s is no hit, since another agent could not restore it: %s",
		job->cache->key, error.message);
	return PACKS_LOST;
}

static enum verdict fill_sink(struct search *search, const struct match *match, struct sink *sink)
{
	struct report *report = search->report;

	if (!read_match(sink, &report->error))
		return VERDICT_FAILED;
	if (reading_has_no_files(sink->reading) && may_have_better_match(search, match))
		return VERDICT_FILELESS;
	if (search->purpose == SEARCH_TO_USE && sink == search->sink && is_exact(search, match))
		search->packs = look_for_packs(sink->reading);
	if (search->packs == PACKS_UNKNOWN && !cancel_check(&sink->reading->cancel, &report->error))
		return VERDICT_FAILED;

	/* The index, the attachments and the signature have been checked, and nothing has been shown yet. */
	if (!sink->type->finish(sink, &report->error))
		return VERDICT_FAILED;
	state_update_write(sink);
	report_reading(search, sink->reading);
	if (sink == search->sink) {
		reading_report_counts(sink->reading, report);
		report->transferred = true;
	}
	return VERDICT_TAKEN;
}

/* Reads a match into a sink, and closes its download. */
static enum verdict read_once(struct search *search, struct match *match, struct sink *sink,
			      bool *may_be_mixed)
{
	struct report *report = search->report;
	enum verdict verdict = VERDICT_FAILED;

	if (!match->download) {
		enum store_result opened =
			download_open(match->store, match->key, &match->download, search->job->agent->cancel,
				      &report->ledger, &report->error);

		if (opened != STORE_OK)
			return opened == STORE_MISSING ? VERDICT_GONE : VERDICT_FAILED;
	}
	if (open_sink(search, sink)) {
		reading_take_match(sink->reading, match);
		verdict = fill_sink(search, match, sink);
		*may_be_mixed = download_may_be_mixed(sink->reading->archive.download);
	}
	close_sink(search);
	return verdict;
}

static enum verdict read_until_stable(struct search *search, struct match *match, struct sink *sink)
{
	for (int attempts = 1;; attempts++) {
		bool may_be_mixed = false;
		enum verdict verdict = read_once(search, match, sink, &may_be_mixed);
		enum error_kind kind = search->report->error.kind;
		bool may_have_changed = kind == ERROR_CORRUPT && may_be_mixed && attempts == 1;

		if (verdict != VERDICT_FAILED || attempts == ATTEMPTS)
			return verdict;
		if (kind != ERROR_CHANGED && kind != ERROR_REPLACED && !may_have_changed)
			return verdict;
	}
}

static bool is_manifest(const struct match *match)
{
	size_t size = 0;
	const uint8_t *head = match->download ? download_head(match->download, &size) : NULL;

	return head && header_starts_manifest(head, size);
}

/*
 * A server may answer any request with a login page. The store's own look tells that from another tool's
 * archive.
 */
static enum verdict rule_out_login_page(struct search *search, const struct match *match)
{
	struct store_object object;
	size_t size = 0;
	const uint8_t *head = match->download ? download_head(match->download, &size) : NULL;

	if (!head || header_starts(head, size) || store_has(match->store, STORE_ONE_OBJECT))
		return VERDICT_TAKEN;

	enum store_result result = store_stat(match->store, match->key, &object, search->job->agent->cancel,
					      &search->report->error);

	return result == STORE_FAILED ? VERDICT_FAILED : VERDICT_TAKEN;
}

/* A match that is only reported must still be signed, where that matters, and a hit must have its packs. */
static enum verdict try_match(struct search *search, struct match *match)
{
	struct verifier probe = verifier_of_index();

	if (is_to_be_read(search, match))
		return read_until_stable(search, match, search->sink);
	if (match->download && !download_check(match->download, &search->report->error))
		return VERDICT_FAILED;
	search->report->archive_bytes = match->size == DOWNLOAD_END ? 0 : match->size;

	bool needs_packs = is_exact(search, match) && store_packs(match->store) && is_manifest(match);

	if (needs_packs || trust_is_required(&search->job->agent->trust))
		return read_until_stable(search, match, &probe.sink);
	if (match->size > 0)
		return rule_out_login_page(search, match);
	(void)fail_damaged(&search->report->error, "it is empty");
	return VERDICT_FAILED;
}

static void warn_of(const struct search *search, const struct match *match, const struct error *error)
{
	const struct agent *agent = search->job->agent;
	bool may_be_forged = error->kind == ERROR_CORRUPT && trust_is_required(&agent->trust);
	const char *suspicion = may_be_forged ? "it was altered, or " : "";

	if (store_has(match->store, STORE_ONE_OBJECT))
		warning(agent->warnings, "passing over the archive: %s%s", suspicion, error->message);
	else
		warning(agent->warnings, "passing over %s in %s: %s%s", match->key, store_name(match->store),
			suspicion, error->message);
}

/* Damage is told of only once the search goes on: otherwise it is the error, and would be printed twice. */
static void tell_of_damage(struct search *search)
{
	if (search->damaged.key && !search->is_damage_told)
		warn_of(search, &search->damaged, &search->damage);
	search->is_damage_told = true;
}

/* Moves a match to `place`, so that the search can come back to it. */
static void set_aside(struct match *place, struct match *match)
{
	match_free(place);
	download_close(match->download);
	*place = (struct match){ .key = match->key, .store = match->store, .size = match->size };
	*match = (struct match){ 0 };
}

/* The reason why a match is unusable speaks of "it", and so needs a subject when it becomes the error. */
static void name_in_error(const struct match *match, struct error *error)
{
	const char *subject = store_has(match->store, STORE_ONE_OBJECT) ? "the archive" : match->key;

	if (error->kind == ERROR_UNUSABLE)
		error_set(error, error->kind, "cannot use %s: %s", subject, error->message);
}

/* Whether the search goes on past a match that failed with the report's error. */
static bool pass_over(struct search *search, struct match *match)
{
	const struct agent *agent = search->job->agent;
	struct report *report = search->report;
	const struct error *error = &report->error;

	if (!trust_rejects(&agent->trust, error))
		return false;
	suspect_note(agent, match->store, match->key);
	if (search->purpose != SEARCH_TO_USE) {
		name_in_error(match, &report->error);
		return false;
	}
	if (match->store == agent->store && is_exact(search, match))
		search->restored.own_key_is_bad = true;
	if (error->kind == ERROR_CORRUPT && !trust_is_required(&agent->trust)) {
		search->damage = *error;
		search->is_damage_told = false;
		set_aside(&search->damaged, match);
	} else {
		warn_of(search, match, error);
	}
	report->archive_bytes = 0;
	return true;
}

static void report_match(struct search *search, struct match *match, enum verdict verdict)
{
	struct report *report = search->report;

	if (verdict == VERDICT_TAKEN && search->packs == PACKS_LOST &&
	    match->store == search->job->agent->store)
		search->restored.own_key_is_bad = true;
	if (verdict == VERDICT_TAKEN)
		report->result = is_exact(search, match) && search->packs == PACKS_PRESENT ? REPORT_HIT
											   : REPORT_FALLBACK;
	search->restored.matched_store = match->store;
	search->restored.matched_key = match->key;
	match->key = NULL;
}

/* Whether this match ends the search, as its result or as its error. */
static bool ends_search(struct search *search, struct match *match)
{
	tell_of_damage(search);
	search->packs = PACKS_PRESENT;

	enum verdict verdict = try_match(search, match);

	if (verdict == VERDICT_FILELESS && !search->fileless.key)
		set_aside(&search->fileless, match);
	if (verdict == VERDICT_FILELESS || verdict == VERDICT_GONE)
		return false;
	if (verdict == VERDICT_FAILED && pass_over(search, match))
		return false;
	report_match(search, match, verdict);
	return true;
}

static void end_without_match(struct search *search)
{
	if (search->fileless.key && ends_search(search, &search->fileless))
		return;
	if (search->damaged.key) {
		search->report->error = search->damage;
		report_match(search, &search->damaged, VERDICT_FAILED);
	} else {
		search->report->result = REPORT_MISS;
	}
}

static void try_matches(struct search *search, struct lookup *lookup)
{
	struct report *report = search->report;
	enum store_result found = STORE_OK;
	bool is_settled = false;

	while (found == STORE_OK && !is_settled) {
		struct match match;

		found = lookup_next(lookup, &match, &report->ledger, &report->error);
		is_settled = found == STORE_OK && ends_search(search, &match);
		match_free(&match);
	}
	if (found == STORE_MISSING)
		end_without_match(search);
	else
		tell_of_damage(search);
}

struct restored search(const struct job *job, const struct restore_request *request,
		       enum search_purpose purpose, struct sink *sink, struct report *report)
{
	struct search search = {
		.job = job, .request = request, .purpose = purpose, .sink = sink, .report = report
	};
	struct lookup *lookup = lookup_open(job, job->agent->cancel);

	/* The sink opens before any request, so that a mistake in the call shows on a miss too. */
	if (open_sink(&search, sink))
		try_matches(&search, lookup);
	close_sink(&search);
	search.restored.tried = lookup_take_tried(lookup);
	lookup_close(lookup);
	match_free(&search.damaged);
	match_free(&search.fileless);
	return search.restored;
}
