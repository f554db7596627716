#include "cli/output/table.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/units.h"
#include "cli/output/log.h"

void table_log(const struct caches *caches)
{
	static const char *const words[] = {
		[REPORT_ERROR] = "failed", [REPORT_HIT] = "hit",           [REPORT_FALLBACK] = "fallback",
		[REPORT_MISS] = "miss",    [REPORT_SAVED] = "saved",       [REPORT_EXISTS] = "not saved",
		[REPORT_EMPTY] = "empty",  [REPORT_SKIPPED] = "not saved",
	};
	int width = (int)strlen("Cache");

	if (caches->count < 2)
		return;
	for (size_t i = 0; i < caches->count; i++)
		if ((int)strlen(caches->items[i].name) > width)
			width = (int)strlen(caches->items[i].name);
	log_info("  %-*s  %-19s  %11s  %11s  %7s", width, "Cache", "Result", "Downloaded", "Uploaded",
		 "Time");
	for (size_t i = 0; i < caches->count; i++) {
		const struct cache *cache = &caches->items[i];
		const struct cache_outcome *restore = &cache->restore, *save = &cache->save;
		AUTO_FREE char *result =
			text_printf("%s%s%s", restore->was_tried ? words[restore->result] : "",
				    restore->was_tried && save->was_tried ? ", " : "",
				    save->was_tried ? words[save->result] : "");

		log_info("  %-*s  %-19s  %11s  %11s  %6.2fs", width, cache->name,
			 *result ? result : "passed over", units_size(restore->bytes).text,
			 units_size(save->bytes).text,
			 (double)(restore->elapsed + save->elapsed) / (double)SECOND);
	}
}
