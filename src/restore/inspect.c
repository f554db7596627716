#include "cachepipe/restore/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "restore/source/container.h"

_Static_assert(INSPECT_BUCKETS == STATS_BUCKETS, "one histogram is copied from the other");

/* Another tool's archive has no statistics, so one is taken as its entries pass. */
struct taker {
	struct stats *stats;
	const struct inspect_listener *listener;
};

static bool take(void *context, const struct entry *entry, struct error *error)
{
	const struct taker *taker = context;
	const struct stats_rows *paths = &taker->stats->paths;
	const char *last = paths->count > 0 ? paths->items[paths->count - 1].name : NULL;
	char *path = last && name_within(entry->name, last) ? strdup(last)
							    : strndup(entry->name, strcspn(entry->name, "/"));
	bool ok = (path && stats_add(taker->stats, path, entry)) || fail_memory(error);

	free(path);
	return ok && (!taker->listener || taker->listener->entry(taker->listener->context, entry, error));
}

static bool read_archive(struct unpack *unpack, const struct inspect_listener *listener, struct error *error)
{
	struct taker taker = { &unpack->index.stats, listener };
	const struct inspect_listener taking = { take, &taker };
	bool native = unpack_is_native(unpack);

	if (native && !listener && download_can_seek(unpack->download)) {
		unpack->report->archive_bytes = download_size(unpack->download);
		return native_survey(unpack, error);
	}
	unpack->listener = native ? listener : &taking;

	bool ok = unpack_run(unpack) && (native || stats_finish(taker.stats) || fail_memory(error));

	unpack->listener = NULL;
	return ok;
}

static bool copy_rows(const struct stats_rows *from, struct inspect_rows *to)
{
	for (size_t i = 0; i < from->count; i++) {
		char *name = array_grow(to) ? name_typed(from->items[i].name) : NULL;

		if (!name)
			return false;
		to->items[to->count++] =
			(struct inspect_row){ name, from->items[i].entries, from->items[i].bytes };
	}
	return true;
}

static bool describe(struct unpack *unpack, struct inspection *inspection)
{
	const struct stats *stats = &unpack->index.stats;
	struct report *report = unpack->report;

	report->entries = stats->entries;
	report->files = stats->files;
	report->content_bytes = stats->content_bytes;
	report->median_file_size = stats->median_file_size;
	inspection->format_version = report->foreign ? 0 : HEADER_VERSION;
	inspection->frames = report->foreign ? 0 : unpack->index.records.count - 1;
	inspection->directories = stats->directories;
	inspection->symlinks = stats->symlinks;
	inspection->hardlinks = stats->hardlinks;
	memcpy(inspection->histogram, stats->histogram, sizeof(inspection->histogram));
	inspection->excludes = unpack->header.excludes;
	unpack->header.excludes = (struct strings){ 0 };
	for (size_t i = 0; i < unpack->header.asked.count; i++) {
		char *typed = name_typed(unpack->header.asked.items[i]);
		bool ok = typed && strings_add(&inspection->asked, typed);

		free(typed);
		if (!ok)
			return false;
	}
	return copy_rows(&stats->paths, &inspection->paths) &&
	       copy_rows(&stats->largest, &inspection->largest);
}

void inspect(const struct job *job, const struct inspect_listener *listener, struct inspection *inspection,
	     struct report *report)
{
	struct error *error = &report->error;
	struct unpack unpack;

	*inspection = (struct inspection){ 0 };
	report_start(report);
	unpack_open(&unpack, job, report);
	if (!unpack_find(&unpack) ||
	    (unpack.download && !(read_archive(&unpack, listener, error) &&
				  (describe(&unpack, inspection) || fail_memory(error)))))
		report->result = REPORT_ERROR;
	unpack_close(&unpack);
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
	strings_free(&inspection->excludes);
	free_rows(&inspection->paths);
	free_rows(&inspection->largest);
	*inspection = (struct inspection){ 0 };
}

bool inspect_is_native(const uint8_t *head, size_t size)
{
	return header_starts(head, size);
}
