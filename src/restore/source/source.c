#include "restore/source/source.h"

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

const struct source *source_choose(const struct sink *sink, enum sink_need need)
{
	if (!download_can_seek(sink->reading->download))
		return &source_stream;
	if (need == SINK_NEEDS_INDEX)
		return &source_index_only;

	/* The signed index has been read already; see attempt.c. */
	if (trust_is_required(&sink->reading->job->trust))
		return &source_indexed;

	/* Reading straight through saves the round trip for the index. */
	return need == SINK_NEEDS_ALL && !source_should_split(sink) ? &source_stream : &source_indexed;
}
