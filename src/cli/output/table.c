#include "cli/output/table.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/units.h"
#include "cli/output/log.h"

static uint64_t bytes_moved(const struct report *report)
{
	return report->transferred && report->result != REPORT_ERROR ? report->archive_bytes : 0;
}

void table_log(const struct tasks *tasks)
{
	static const char *const words[] = {
		[REPORT_ERROR] = "failed", [REPORT_HIT] = "hit",           [REPORT_FALLBACK] = "fallback",
		[REPORT_MISS] = "miss",    [REPORT_SAVED] = "saved",       [REPORT_EXISTS] = "not saved",
		[REPORT_EMPTY] = "empty",  [REPORT_SKIPPED] = "not saved",
	};
	int width = (int)strlen("Cache");

	if (tasks->count < 2)
		return;
	for (size_t i = 0; i < tasks->count; i++)
		if ((int)strlen(tasks->items[i].name) > width)
			width = (int)strlen(tasks->items[i].name);
	log_info("  %-*s  %-19s  %11s  %11s  %7s", width, "Cache", "Result", "Downloaded", "Uploaded",
		 "Time");
	for (size_t i = 0; i < tasks->count; i++) {
		const struct task *task = &tasks->items[i];
		const struct report *restore = &task->restore.report, *save = &task->save.report;
		AUTO_FREE char *result =
			text_printf("%s%s%s", task->restore.has_run ? words[restore->result] : "",
				    task->restore.has_run && task->save.has_run ? ", " : "",
				    task->save.has_run ? words[save->result] : "");

		log_info("  %-*s  %-19s  %11s  %11s  %6.2fs", width, task->name,
			 *result ? result : "passed over", units_size(bytes_moved(restore)).text,
			 units_size(bytes_moved(save)).text,
			 (double)(ledger_elapsed(&restore->ledger) + ledger_elapsed(&save->ledger)) /
				 (double)SECOND);
	}
}
