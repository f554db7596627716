#include "cachepipe/command/heal.h"

#include "cachepipe/job/path_lists.h"
#include "cachepipe/job/suspect.h"
#include "cachepipe/restore/inspect.h"
#include "cachepipe/restore/restore.h"
#include "cachepipe/save/preview.h"
#include "cachepipe/save/save.h"

/* A job that reads the cache under this one's key, and no other. */
static struct job reader_of(const struct job *job)
{
	struct job reader = *job;

	reader.fallbacks = (struct strings){ 0 };
	reader.lookup_only = false;
	reader.warnings = NULL;
	return reader;
}

/* Packs may lie in the fallback stores, so those are searched; but a cache in one says nothing of ours. */
static bool is_gone(const struct job *job, const struct report *look)
{
	return look->result == REPORT_MISS || (look->matched_store && look->matched_store != job->store);
}

static bool has_failed_its_check(const struct job *job, const struct report *look)
{
	if (is_gone(job, look))
		return true;
	if (look->result != REPORT_ERROR)
		return false;

	bool is_rejected = trust_rejects(&job->trust, &look->error);

	warning(job->warnings, "%s what %s holds: %s", is_rejected ? "replacing" : "cannot check", job->key,
		look->error.message);
	return is_rejected;
}

static bool is_unsound(const struct job *job, struct report *look)
{
	const struct job reader = reader_of(job);

	restore_verify(&reader, look);
	if (look->result == REPORT_HIT)
		suspect_clear(job);
	return has_failed_its_check(job, look);
}

static void compare_paths(const struct job *job, const struct inspection *inspection)
{
	struct preview ours;

	if (preview_open(&ours, job) && !path_lists_are_equal(&inspection->asked_names, &ours.asked))
		path_lists_warn(job, &inspection->asked_names);
	preview_close(&ours);
}

static bool is_useless(const struct job *job, struct report *look)
{
	const struct job reader = reader_of(job);
	struct inspection inspection;

	inspect(&reader, &(struct inspect_listener){ 0 }, &inspection, look);

	bool is_useless = has_failed_its_check(job, look);

	if (!is_useless && inspection.lost_packs > 0) {
		warning(job->warnings, "replacing what %s holds: a pack of it is missing or cut short",
			job->key);
		is_useless = true;
	} else if (!is_useless && look->result == REPORT_HIT) {
		is_useless = look->has_no_files && preview_has_files(job);
		if (is_useless)
			warning(job->warnings, "replacing what %s holds: it has no files", job->key);
		else
			compare_paths(job, &inspection);
	}
	inspect_free(&inspection);
	return is_useless;
}

static void add_time(struct ledger *total, const struct ledger *part)
{
	for (size_t stage = 0; stage < COUNT_OF(total->spent); stage++)
		total->spent[stage] += part->spent[stage];
}

/* Adds the time that it takes to the save's ledger. */
static bool should_replace(const struct job *job, struct report *report)
{
	struct report look = { .result = REPORT_HIT };
	bool replaces = false;

	if (report->doubt == DOUBT_SOUNDNESS) {
		replaces = is_unsound(job, &look);
		add_time(&report->ledger, &look.ledger);
		report_free(&look);
	}

	/* Another tool's archive has no index to inspect. */
	if (!replaces && look.result == REPORT_HIT && !look.foreign) {
		replaces = is_useless(job, &look);
		add_time(&report->ledger, &look.ledger);
		report_free(&look);
	}
	return replaces;
}

void heal_and_save(const struct job *job, struct report *report)
{
	save(job, report);
	if (report->result == REPORT_EXISTS && report->doubt != DOUBT_NONE && should_replace(job, report)) {
		const struct ledger looking = report->ledger;
		struct job replacer = *job;

		replacer.overwrite = true;
		report_free(report);
		save(&replacer, report);
		add_time(&report->ledger, &looking);
	}
	if (report->result == REPORT_SAVED)
		suspect_clear(job);
}
