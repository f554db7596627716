#include "cachepipe/restore/inspect.h"

#include <stdlib.h>

#include "restore/search.h"
#include "restore/sink/lister.h"

void inspect(const struct job *job, const struct inspect_listener *listener, struct inspection *inspection,
	     struct report *report)
{
	struct lister lister = lister_sink(listener, inspection);

	*inspection = (struct inspection){ 0 };
	report_start(report);
	if (search(job, SEARCH_TO_JUDGE, &lister.verifier.sink, report)) {
		report->entries = inspection->entries;
		report->files = inspection->files;
		report->content_bytes = inspection->content_bytes;
		report->median_file_size = inspection->median_file_size;
		report->archive_bytes = inspection->archive_bytes;
	}
	report_end(report);
}

static void free_rows(struct inspect_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		free(rows->items[i].name);
	free(rows->items);
}

void inspect_free(struct inspection *inspection)
{
	strings_free(&inspection->asked);
	strings_free(&inspection->asked_names);
	strings_free(&inspection->excludes);
	free_rows(&inspection->paths);
	free_rows(&inspection->largest);
	*inspection = (struct inspection){ 0 };
}

bool inspect_is_native(const uint8_t *head, size_t size)
{
	return header_starts(head, size);
}
