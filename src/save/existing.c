#include "save/existing.h"

#include <string.h>

#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/job/suspect.h"
#include "cachepipe/save/preview.h"

static bool is_manifest(const struct index *index)
{
	const struct attachment tree = { .tag = MANIFEST_TAG };

	for (size_t i = 0; i < index->attachments.count; i++)
		if (attachment_owns(&tree, &index->attachments.items[i]))
			return true;
	return false;
}

static bool holds_other_paths(const struct job *job, const struct stats_rows *held)
{
	struct preview ours;
	bool differ = false;

	if (preview_open(&ours, job)) {
		differ = ours.found.count != held->count;
		for (size_t i = 0; !differ && i < held->count; i++)
			differ = strcmp(ours.found.items[i], held->items[i].name) != 0;
	}
	preview_close(&ours);
	return differ;
}

static enum report_doubt doubt_index(const struct job *job, const struct index *index)
{
	if (is_manifest(index) || stats_has_no_files(&index->stats) ||
	    holds_other_paths(job, &index->stats.paths))
		return DOUBT_CONTENTS;
	return DOUBT_NONE;
}

/*
 * An archive that was cut has lost its footer. One that has it is whole, unless a restore has shown
 * otherwise.
 */
static enum report_doubt doubt_tail(const struct job *job, uint64_t size, const struct buffer *tail)
{
	enum report_doubt doubt = DOUBT_SOUNDNESS;
	struct index index = { 0 };
	struct error ignored;

	if (trust_is_required(&job->trust) || suspect_is_noted(job, job->store, job->key))
		return DOUBT_SOUNDNESS;

	/* The server sends no ranges. To fetch all of every archive would cost more than it saves. */
	if (tail->size == 0)
		return DOUBT_NONE;
	if (index_glimpse(tail, size, &index, &ignored))
		doubt = index.records.count > 0 ? doubt_index(job, &index) : DOUBT_NONE;
	index_free(&index);
	return doubt;
}

enum existing existing_judge(const struct job *job, struct report *report)
{
	struct store_object object = { .size = STORE_UNSIZED };
	struct buffer tail = { 0 };

	if (job->overwrite)
		return EXISTING_YIELDS;

	enum store_result found = store_stat_tail(job->store, job->key, &object, INDEX_USUAL_TAIL, &tail,
						  job->cancel, &report->error);

	ledger_tap(&report->ledger, STAGE_NETWORK);
	if (found == STORE_OK)
		report->doubt = object.size == 0 ? DOUBT_SOUNDNESS : doubt_tail(job, object.size, &tail);
	buffer_free(&tail);

	/* A bucket that may not be listed refuses to say that a key is missing. The upload will tell. */
	if (found == STORE_FAILED && report->error.kind == ERROR_DENIED) {
		report->error = (struct error){ 0 };
		return EXISTING_NONE;
	}
	if (found == STORE_FAILED)
		return EXISTING_UNKNOWN;
	return found == STORE_OK ? EXISTING_STANDS : EXISTING_NONE;
}
