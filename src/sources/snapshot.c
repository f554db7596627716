/* The save's side of source times. */
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/sources/sources.h"
#include "sources/changes.h"
#include "sources/record.h"
#include "sources/registry.h"

struct sources_snapshot {
	struct site site;
	struct source_list list;
};

/*
 * A source that has changed since the restore normally has a later time. But mv, cp -p and tar keep an old
 * one, and a file that is gone has none, so the build may have missed the change. No later job shall.
 */
static bool mark_missed_changes(struct sources_snapshot *snapshot, const struct sharing *sharing,
				struct error *error)
{
	struct source_list *list = &snapshot->list;
	struct buffer record = { 0 };
	const struct source *stray;
	bool ok = true;

	if (sharing_read_record(sharing, &record) &&
	    !changes_find(list, &snapshot->site, &record, sharing->own.newest, &stray, error))
		ok = error->kind == ERROR_CORRUPT; /* Then more of them are marked than need be. */
	for (size_t i = 0; i < list->count; i++) {
		struct source *source = &list->items[i];
		bool looks_old = source->is_changed && source->stamp.mtime <= sharing->own.newest;

		source->is_changed = looks_old || sharing->own.is_exposed;
	}
	buffer_free(&record);
	return ok;
}

static bool take(struct sources_snapshot *snapshot, struct error *error)
{
	struct sharing sharing;
	bool ok = sharing_open(&sharing, &snapshot->site, false, error) &&
		  source_list_take(&snapshot->list, &snapshot->site, error) &&
		  mark_missed_changes(snapshot, &sharing, error);

	sharing_close(&sharing);
	return ok;
}

bool sources_snapshot_take(struct sources_snapshot **snapshot, const struct job *job, struct header *header,
			   struct error *error)
{
	uint8_t digest[DIGEST_SIZE];

	*snapshot = NULL;
	if (job->sources.count == 0)
		return true;

	struct sources_snapshot *taken = *snapshot = calloc(1, sizeof(*taken));

	if (!taken)
		return fail_memory(error);
	if (!site_open(&taken->site, job, NULL, error) || !take(taken, error))
		return false;
	if (!record_digest_content(&taken->list, &taken->site, digest, error))
		return false;
	return header_add_note(header, SOURCES_NOTE, digest, sizeof(digest)) || fail_memory(error);
}

void sources_snapshot_free(struct sources_snapshot *snapshot)
{
	if (!snapshot)
		return;
	source_list_free(&snapshot->list);
	site_free(&snapshot->site);
	free(snapshot);
}

/* A source in doubt is recorded as of now, which is later than every output that has been read. */
static bool date_source(void *context, struct source *source, struct source_place place, struct error *error)
{
	const int64_t *now = context;

	(void)error;
	if (source->is_changed || !source_is_current(source, place))
		source->stamp.mtime = *now;
	return true;
}

bool sources_snapshot_attach(struct sources_snapshot *snapshot, struct writer *writer, struct error *error)
{
	struct buffer record = { 0 };
	int64_t now = clock_wall();

	if (!snapshot)
		return true;

	bool ok = source_list_visit(&snapshot->list, snapshot->site.job, NULL, date_source, &now, error) &&
		  record_encode(&snapshot->list, &snapshot->site, &record, error);

	if (ok && record.size > SOURCES_LIMIT)
		ok = fail(error, ERROR_FAILED, "there are too many sources to record (%zu)",
			  snapshot->list.count);
	ok = ok && writer_attach(writer, SOURCES_TAG, record.data, record.size, error);
	buffer_free(&record);
	return ok;
}
