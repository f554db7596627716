/*
 * Finding out what stands under each key: whether it is cachepipe's, which version it is, and which packs it
 * names.
 */
#include <stdlib.h>

#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/store/marks.h"
#include "cachepipe/store/transfer/download.h"
#include "command/survey.h"

/* More than this is the store's failure, not an object's. */
#define TOLERATED_FAILURES 8

bool pruner_tolerate(struct pruner *pruner, const struct error *error)
{
	if (cancel_raised(pruner->job->cancel) || ++pruner->failures > TOLERATED_FAILURES)
		return false;
	warning(pruner->job->warnings, "%s", error->message);
	return true;
}

static bool find_last_use(struct candidate *candidate, struct error *error)
{
	const struct store_listing *marks = &candidate->shelf->marks;
	struct mark_name name;

	candidate->last_use = candidate->object->modified;
	if (marks->count == 0 || candidate->last_use == 0)
		return true;
	if (!marks_name_of(candidate->object->key, &name, error))
		return false;

	const struct store_object *mark = catalog_find(marks, name.text);

	if (mark && mark->modified > candidate->last_use)
		candidate->last_use = mark->modified;
	return true;
}

bool candidates_add(struct candidates *candidates, const struct catalog *catalog, const char *prefix,
		    struct error *error)
{
	for (const struct shelf *shelf = catalog->items; shelf < catalog->items + catalog->count; shelf++) {
		for (size_t i = 0; i < shelf->keys.count; i++) {
			const struct store_object *object = &shelf->keys.items[i];
			struct candidate candidate = { .shelf = shelf,
						       .object = object,
						       .is_under_prefix =
							       text_starts_with(object->key, prefix) };

			if (!find_last_use(&candidate, error))
				return false;
			if (!array_grow(candidates))
				return fail_memory(error);
			candidates->items[candidates->count++] = candidate;
		}
	}
	return true;
}

void candidates_free(struct candidates *candidates)
{
	for (size_t i = 0; i < candidates->count; i++)
		free(candidates->items[i].packs.items);
	free(candidates->items);
}

struct header_stream {
	struct download_reader *reader;
	struct ledger ledger;
};

static bool read_stream(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct header_stream *stream = context;

	return download_read(stream->reader, data, size, got, &stream->ledger, error);
}

/* A header nearly always lies within the bytes that opening the download has brought. */
static bool read_header(const struct job *job, struct download *download, struct header *header,
			struct error *error)
{
	struct spill spill = { .directory = job->spill_directory, .limit = job->spill_limit };
	const struct store_budget budget = { .memory = 4 * MIB, .connections = 1, .spill = &spill };
	struct download_range range = { 0 };
	struct header_stream stream;
	struct reader reader = { .in = { read_stream, &stream } };
	size_t head_size;

	if (!reader_header_size(download_head(download, &head_size), &range.end, error))
		return false;
	ledger_start(&stream.ledger);
	stream.reader =
		download_reader_open(download, &range, 1, &budget, job->cancel, &stream.ledger, error);

	bool ok = stream.reader && reader_header(&reader, header, error);

	reader_free(&reader);
	download_reader_close(stream.reader);
	return ok;
}

static bool note_packs(const struct pruner *pruner, struct candidate *candidate, const struct pack_set *set,
		       struct error *error)
{
	for (size_t i = 0; i < set->packs.count; i++) {
		const struct known_pack *pack = packs_find(pruner, set->packs.items[i].name);

		if (!pack)
			continue;
		if (!array_grow(&candidate->packs))
			return fail_memory(error);
		candidate->packs.items[candidate->packs.count++] = (size_t)(pack - pruner->packs.items);
	}
	return true;
}

/* An archive whose header makes no sense may still be removed, so that is no failure here. */
static void read_packs(const struct pruner *pruner, struct candidate *candidate, struct download *download)
{
	struct header header = { 0 };
	struct pack_set set = { 0 };
	struct error ignored;
	bool was_read = read_header(pruner->job, download, &header, &ignored) &&
			manifest_packs_of(&header, &set, &ignored);

	candidate->has_unknown_packs = !was_read || !note_packs(pruner, candidate, &set, &ignored);
	pack_set_free(&set);
	header_free(&header);
}

/* A listing may lack a size or a time, and its time may be finer than a download's. */
static bool is_newer(const struct store_version *version, const struct store_object *listed)
{
	bool has_sizes = listed->size != 0 && version->size != STORE_UNSIZED;

	return (has_sizes && version->size != listed->size) ||
	       (listed->modified != 0 && version->modified > listed->modified);
}

static bool examine(const struct pruner *pruner, struct candidate *candidate, struct error *error)
{
	struct download *download;
	struct ledger ledger;
	size_t size;

	ledger_start(&ledger);

	enum store_result result = download_open(candidate->shelf->store, candidate->object->key, &download,
						 pruner->job->cancel, &ledger, error);

	if (result == STORE_MISSING)
		candidate->finding = FINDING_GONE;
	if (result != STORE_OK)
		return result == STORE_MISSING;

	const uint8_t *head = download_head(download, &size);

	candidate->finding = header_starts(head, size) ? FINDING_OURS : FINDING_FOREIGN;
	candidate->version = *download_version(download);
	candidate->is_newer_than_listed = is_newer(&candidate->version, candidate->object);
	if (candidate->finding == FINDING_OURS && pruner->packs.count > 0)
		read_packs(pruner, candidate, download);
	download_close(download);
	return true;
}

struct examination {
	struct pruner *pruner;
	struct candidates *candidates;
	bool (*is_wanted)(const struct pruner *, const struct candidate *);
};

static bool examine_some(void *context, size_t first, size_t end, struct error *error)
{
	const struct examination *examination = context;
	struct pruner *pruner = examination->pruner;

	for (size_t i = first; i < end; i++) {
		struct candidate *candidate = &examination->candidates->items[i];

		if (!examination->is_wanted(pruner, candidate))
			continue;
		if (!examine(pruner, candidate, error) && !pruner_tolerate(pruner, error))
			return false;
	}
	return true;
}

bool candidates_examine(struct candidates *candidates, struct pruner *pruner,
			bool (*is_wanted)(const struct pruner *, const struct candidate *),
			struct error *error)
{
	struct examination examination = { pruner, candidates, is_wanted };

	return thread_loop(candidates->count, 1, catalog_connections(pruner->job), pruner->job->cancel,
			   examine_some, &examination, error);
}
