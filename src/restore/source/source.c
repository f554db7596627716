#include "restore/source/source.h"

bool source_prepare(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	reading->budget =
		budget_for_restore(reading->job, reading->archive.header.frame_size, reading->spill);
	if (!sink->type->prepare(sink, error))
		return false;
	ledger_tap(reading->ledger, STAGE_FILES);
	return true;
}

bool source_should_split(const struct sink *sink)
{
	return sink->type->may_split && sink->reading->job->split != JOB_SPLIT_OFF;
}

bool source_do_without_split(const struct sink *sink, const char *needs, struct error *error)
{
	if (source_should_split(sink) && !sink->reading->job->split_is_optional)
		return fail(error, ERROR_USAGE, "--split needs %s", needs);
	return true;
}

static const struct source *choose_for_manifest(enum sink_need need)
{
	if (need == SINK_NEEDS_INDEX)
		return &source_manifest_only;
	return need == SINK_NEEDS_NAMES ? &source_manifest_names : &source_manifest;
}

const struct source *source_choose(const struct sink *sink, enum sink_need need)
{
	const struct reading *reading = sink->reading;

	if (stored_archive_is_incremental(&reading->archive))
		return choose_for_manifest(need);
	if (!download_can_seek(reading->archive.download) || reading->archive.copy.write)
		return &source_stream;
	if (need == SINK_NEEDS_INDEX)
		return &source_index_only;

	/* The signed index has been read already; see attempt.c. */
	if (trust_is_required(&reading->job->trust))
		return &source_indexed;

	/* Reading straight through saves the round trip for the index. */
	bool skips_frames = need == SINK_NEEDS_SOME || reading->local_cache || source_should_split(sink);

	return skips_frames ? &source_indexed : &source_stream;
}
