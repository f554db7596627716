#include "cachepipe/job/report.h"

void report_start(struct report *report)
{
	*report = (struct report){ .result = REPORT_ERROR, .usage = machine_usage() };
	ledger_start(&report->ledger);
}

void report_end(struct report *report)
{
	struct machine_usage now = machine_usage();

	report->usage = (struct machine_usage){ .cpu_time = now.cpu_time - report->usage.cpu_time,
						.sleeps = now.sleeps - report->usage.sleeps,
						.preemptions = now.preemptions - report->usage.preemptions };
	ledger_tap(&report->ledger, STAGE_FILES);
	if (report->result != REPORT_ERROR)
		report->error = (struct error){ 0 };
	else if (report->error.kind == ERROR_CHANGED || report->error.kind == ERROR_REPLACED ||
		 report->error.kind == ERROR_REUPLOAD)
		report->error.kind = ERROR_FAILED;
}
