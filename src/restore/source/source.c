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
	return sink->type->may_split && sink->reading->request->split != RESTORE_SPLIT_OFF;
}

bool source_do_without_split(const struct sink *sink, const char *needs, struct error *error)
{
	if (source_should_split(sink) && !sink->reading->request->split_is_optional)
		return fail(error, ERROR_USAGE, "--split needs %s", needs);
	return true;
}
