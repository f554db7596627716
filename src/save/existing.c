#include "save/existing.h"

enum existing existing_judge(const struct job *job, struct report *report)
{
	struct store_object object = { 0 };

	if (job->overwrite)
		return EXISTING_YIELDS;

	enum store_result found = store_stat(job->store, job->key, &object, job->cancel, &report->error);

	ledger_tap(&report->ledger, STAGE_NETWORK);
	if (found == STORE_FAILED)
		return EXISTING_UNKNOWN;
	return found == STORE_OK ? EXISTING_STANDS : EXISTING_NONE;
}
