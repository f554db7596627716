#include "cachepipe/restore/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "restore/search.h"
#include "restore/sink/verifier.h"

/* The sink of `inspect`. It describes the archive, and verifies whatever entries it has to read for that. */

struct lister {
	struct verifier verifier;
	struct inspect_listener listener;
	struct inspection *inspection; /* Filled in when it finishes. */
};

_Static_assert(INSPECT_BUCKETS == STATS_BUCKETS, "one histogram is copied from the other");

static bool lister_choose(struct sink *sink, enum sink_need *need, struct error *error)
{
	const struct lister *lister = (const struct lister *)sink;

	(void)error;
	*need = lister->listener.wants_entries ? SINK_NEEDS_NAMES : SINK_NEEDS_INDEX;
	return true;
}

static bool lister_take(struct sink *sink, struct sink_worker *worker, const struct payload *payload,
			struct error *error)
{
	const struct inspect_listener *listener = &((struct lister *)sink)->listener;

	if (!verifier_take(sink, worker, payload, error))
		return false;
	if (!listener->wants_entries || payload->kind == PAYLOAD_NEXT_PIECE)
		return true;
	return listener->entry(listener->context, &payload->entry, error);
}

/* Another tool's archive has no statistics, so they are taken as its entries pass. */
static bool lister_take_foreign(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
				struct tar_reader *tar, struct error *error)
{
	struct stats *stats = &sink->reading->archive.index.stats;
	const char *last = stats->paths.count > 0 ? stats->paths.items[stats->paths.count - 1].name : NULL;
	char *path = last && name_within(entry->name, last)
			     ? text_copy(last)
			     : text_copy_part(entry->name, strcspn(entry->name, "/"));
	bool counted = stats_add(stats, path, entry);

	(void)tar;
	free(path);
	if (!counted)
		return fail_memory(error);
	return lister_take(sink, worker, &(struct payload){ .entry = *entry }, error);
}

static void copy_rows(const struct stats_rows *from, struct inspect_rows *to)
{
	for (size_t i = 0; i < from->count; i++) {
		const struct stats_row *row = &from->items[i];

		*array_add(to) = (struct inspect_row){ name_typed(row->name), row->entries, row->bytes };
	}
}

static void describe_packs(const struct manifest *manifest, struct inspection *inspection)
{
	const struct pack_set *set = &manifest->set;

	inspection->is_incremental = true;
	inspection->manifest_bytes = inspection->archive_bytes;
	inspection->archive_bytes += manifest_fetch_size(manifest);
	inspection->packs = set->packs.count;
	for (size_t i = 0; i < set->packs.count; i++)
		inspection->pack_bytes += set->packs.items[i].size;
	inspection->frames = 0;
	for (size_t i = 0; i < set->frames.count; i++)
		inspection->frames += set->frames.items[i].is_used;
}

static void describe(struct reading *reading, struct inspection *inspection)
{
	const struct stats *stats = reading_stats(reading);
	const struct buffer *facts = header_note(&reading->archive.header, HEADER_NOTE_FACTS);

	inspection->entries = stats->entries;
	inspection->files = stats->files;
	inspection->content_bytes = stats->content_bytes;
	inspection->median_file_size = stats->median_file_size;
	inspection->archive_bytes = reading_whole_size(reading);
	inspection->format_version = reading->foreign ? 0 : HEADER_VERSION;
	inspection->frames = reading->foreign ? 0 : reading->archive.index.records.count - 1;
	inspection->directories = stats->directories;
	inspection->symlinks = stats->symlinks;
	inspection->hardlinks = stats->hardlinks;
	memcpy(inspection->histogram, stats->histogram, sizeof(inspection->histogram));
	inspection->key_facts = facts ? text_copy_part(buffer_text(facts), facts->size) : NULL;
	inspection->lost_packs = reading->lost_packs;
	if (stored_archive_is_incremental(&reading->archive))
		describe_packs(&reading->archive.manifest, inspection);
	inspection->excludes = reading->archive.header.excludes;
	reading->archive.header.excludes = (struct strings){ 0 };
	for (size_t i = 0; i < reading->archive.header.asked.count; i++) {
		const char *name = reading->archive.header.asked.items[i];

		*array_add(&inspection->asked) = name_typed(name);
		strings_add(&inspection->asked_names, name);
	}
	copy_rows(&stats->paths, &inspection->paths);
	copy_rows(&stats->largest, &inspection->largest);
}

static bool lister_finish(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	if (!verifier_finish(sink, error))
		return false;
	if (reading->foreign)
		stats_finish(&reading->archive.index.stats);
	describe(reading, ((struct lister *)sink)->inspection);
	return true;
}

static struct lister lister_sink(const struct inspect_listener *listener, struct inspection *inspection)
{
	static const struct sink_type type = {
		.stage = STAGE_CODEC,
		.open = sink_do_nothing,
		.choose = lister_choose,
		.prepare = sink_do_nothing,
		.wants = sink_wants_all,
		.volume_of = sink_one_volume,
		.take = lister_take,
		.begin_foreign = sink_do_nothing,
		.take_foreign = lister_take_foreign,
		.end_foreign = sink_do_nothing,
		.finish = lister_finish,
		.close = verifier_close,
	};
	struct lister lister = { verifier_sink(), *listener, inspection };

	lister.verifier.sink = (struct sink){ .type = &type, .in_order = listener->wants_entries };
	return lister;
}

struct restored inspect(const struct job *job, const struct restore_request *request,
			const struct inspect_listener *listener, struct inspection *inspection,
			struct report *report)
{
	struct lister lister = lister_sink(listener, inspection);

	*inspection = (struct inspection){ 0 };
	report_start(report);

	struct restored restored = search(job, request, SEARCH_TO_JUDGE, &lister.verifier.sink, report);

	if (report->transferred) {
		report->entries = inspection->entries;
		report->files = inspection->files;
		report->content_bytes = inspection->content_bytes;
		report->median_file_size = inspection->median_file_size;
		report->archive_bytes = inspection->archive_bytes;
	}
	report_end(report);
	return restored;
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
	free(inspection->key_facts);
	free_rows(&inspection->paths);
	free_rows(&inspection->largest);
	*inspection = (struct inspection){ 0 };
}
