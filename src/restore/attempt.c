#include "restore/attempt.h"

#include "restore/source/source.h"

/*
 * Where signatures matter and the store serves ranges, the signed index is read first. Each frame is then
 * held to it before it is unpacked, so a forger's bytes reach no parser, no limit and no disk.
 */
static bool is_signature_checked_first(const struct reading *reading)
{
	return trust_is_required(&reading->job->agent->trust) &&
	       download_can_seek(reading->archive.download) && !reading->archive.copy.write;
}

static bool read_header(struct reading *reading, struct error *error)
{
	if (!stored_archive_read_header(&reading->archive, error))
		return false;
	if (!stored_archive_check_claim(&reading->archive, error))
		return false;
	if (!is_signature_checked_first(reading))
		return true;
	return stored_archive_read_index(&reading->archive, error) &&
	       stored_archive_check_signature(&reading->archive, error);
}

static const struct source *choose_for_manifest(enum sink_need need)
{
	if (need == SINK_NEEDS_INDEX)
		return &source_manifest_only;
	return need == SINK_NEEDS_NAMES ? &source_manifest_names : &source_manifest;
}

/* The source for an archive of ours whose header has been read. */
static const struct source *choose_by_need(const struct sink *sink, enum sink_need need)
{
	const struct reading *reading = sink->reading;

	if (stored_archive_is_incremental(&reading->archive))
		return choose_for_manifest(need);
	if (!download_can_seek(reading->archive.download) || reading->archive.copy.write)
		return &source_stream;
	if (need == SINK_NEEDS_INDEX)
		return &source_index_only;

	/* The signed index has been read already. */
	if (trust_is_required(&reading->job->agent->trust))
		return &source_indexed;

	/* Reading straight through saves the round trip for the index. */
	bool skips_frames = need == SINK_NEEDS_SOME || reading->local_cache || source_should_split(sink);

	return skips_frames ? &source_indexed : &source_stream;
}

/* Lets the sink choose from the header. NULL on failure. */
static const struct source *choose_source(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	enum sink_need need;

	if (!sink->type->choose(sink, &need, error))
		return NULL;
	if (sink->type->may_use_local_cache)
		reading->local_cache = local_cache_open(reading->job->agent);
	ledger_tap(reading->ledger, STAGE_FILES);
	return choose_by_need(sink, need);
}

static bool read_ours(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	if (!read_header(reading, error))
		return false;

	const struct source *source = choose_source(sink, error);

	if (!source)
		return false;
	if (source->index == SOURCE_NEEDS_MANIFEST) {
		/* The manifest comes with an index of its own, and is believed only once that has passed. */
		if (!stored_archive_read_manifest(&reading->archive, error) ||
		    !stored_archive_check_signature(&reading->archive, error))
			return false;

		/* What is fetched of the packs is added to the total as it becomes known. */
		reading->job->progress->archive_total = reading->job->progress->archive_bytes;
		return source->read(sink, error);
	}
	if (source->index == SOURCE_NEEDS_INDEX) {
		if (!stored_archive_read_index(&reading->archive, error) ||
		    !stored_archive_read_attachments(&reading->archive, error))
			return false;
	}
	if (!source->read(sink, error))
		return false;
	return is_signature_checked_first(reading) ||
	       stored_archive_check_signature(&reading->archive, error);
}

static bool read_foreign(struct sink *sink, struct error *error)
{
	const struct reading *reading = sink->reading;

	/* It has no header, and so claims no signer. */
	if (!stored_archive_check_claim(&reading->archive, error))
		return false;
	return source_foreign.read(sink, error);
}

bool attempt_read(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	uint64_t size = download_size(reading->archive.download);

	if (!download_check(reading->archive.download, error))
		return false;
	reading->job->progress->archive_total = size == DOWNLOAD_END ? 0 : size;
	reading->foreign = !stored_archive_is_ours(&reading->archive);
	return reading->foreign ? read_foreign(sink, error) : read_ours(sink, error);
}
