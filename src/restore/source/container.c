#include "restore/source/container.h"

#include <string.h>

#include "restore/source/frame_reader.h"
#include "restore/split/arms.h"

/* Fetched for the footer, in the hope that the index is in it too. It is, up to about 150 frames. */
#define TAIL_SIZE (32 * KIB)

static bool open_range(struct unpack *unpack, struct inflow *inflow, struct download_range range,
		       struct error *error)
{
	const struct budget budget = budget_for_restore(unpack->job, 0, unpack->report);

	*inflow = (struct inflow){ .unpack = unpack, .ledger = &unpack->report->ledger };
	return unpack_open_inflow(inflow, &range, 1, &budget.transfer, &unpack->cancel, error);
}

static bool read_header(struct unpack *unpack, struct reader *reader, struct error *error)
{
	struct download_range range = { 0 };
	struct inflow inflow;
	size_t size;

	if (!reader_header_size(download_head(unpack->download, &size), &range.end, error) ||
	    !open_range(unpack, &inflow, range, error))
		return false;
	reader->in = unpack_stream(&inflow);

	bool ok = reader_header(reader, &unpack->header, error);

	reader->in = (struct stream_in){ 0 };
	unpack_close_inflow(&inflow);
	return ok;
}

/* Appends a range of the archive to `bytes`. */
static bool fetch(struct unpack *unpack, struct download_range range, struct buffer *bytes,
		  struct error *error)
{
	struct inflow inflow;
	struct reader reader = { .in = unpack_stream(&inflow) };

	if (!open_range(unpack, &inflow, range, error))
		return false;

	bool ok = reader_bytes(&reader, bytes, (size_t)(range.end - range.start), error);

	unpack_close_inflow(&inflow);
	return ok;
}

static bool read_index_from(struct unpack *unpack, const struct reader *reader, const struct buffer *tail,
			    struct error *error)
{
	uint64_t size = download_size(unpack->download), tail_start = size - tail->size;
	size_t footer_size = tail->size < INDEX_FOOTER_SIZE ? 0 : INDEX_FOOTER_SIZE;
	const struct buffer section = { .data = tail->data + tail->size - footer_size, .size = footer_size };
	struct buffer *index = &unpack->index.section;
	struct index_footer footer;

	if (!index_footer_decode(&section, &footer, error))
		return false;

	uint64_t start = footer.index_offset, end = start + footer.index_size;

	if (start > size || footer.index_size > section_limit(SECTION_INDEX) || end > size - footer_size)
		return fail_damaged(error, "its footer points outside it, or to an index past the limit");

	/* The part of the index that came with the tail starts here. */
	uint64_t had = end < tail_start ? end : start > tail_start ? start : tail_start;

	if (start < had && !fetch(unpack, (struct download_range){ start, had }, index, error))
		return false;
	if (had < end && !buffer_append(index, tail->data + (had - tail_start), (size_t)(end - had)))
		return fail_memory(error);
	return index_decode(&unpack->index, &footer, reader->header_checksum, error);
}

static bool read_index(struct unpack *unpack, const struct reader *reader, struct error *error)
{
	uint64_t size = download_size(unpack->download);
	struct buffer tail = { 0 };
	bool ok = fetch(unpack, (struct download_range){ size > TAIL_SIZE ? size - TAIL_SIZE : 0, size },
			&tail, error) &&
		  read_index_from(unpack, reader, &tail, error);

	buffer_free(&tail);
	return ok;
}

bool native_survey(struct unpack *unpack, struct error *error)
{
	struct reader reader = { 0 };

	return read_header(unpack, &reader, error) && read_index(unpack, &reader, error);
}

static void expect_selected(struct unpack *unpack)
{
	struct job_progress *progress = unpack->job->progress;
	uint64_t total = progress->archive_bytes;

	for (size_t i = 0; i + 1 < unpack->index.records.count; i++)
		if (frame_reader_wants(unpack, &unpack->index.records.items[i]))
			total += unpack->index.records.items[i].size;
	progress->archive_total = total;
}

static bool unpack_frames(struct unpack *unpack, struct reader *reader, struct error *error)
{
	const struct job *job = unpack->job;
	const struct stats *stats = &unpack->index.stats;
	struct selection *selection = unpack->selection;
	struct ledger *ledger = &unpack->report->ledger;
	bool split = selection && job->split != JOB_SPLIT_OFF, can_seek = download_can_seek(unpack->download);

	if (job->will_save)
		split = split && can_seek;
	if (split && !can_seek)
		return fail(error, ERROR_USAGE,
			    "--split needs a store that serves ranges, and this one does not");
	if (selection && !selection_choose(selection, &unpack->header, error))
		return false;
	ledger_tap(ledger, STAGE_FILES);

	bool indexed = split || (selection && can_seek && !selection_is_whole(selection, &unpack->header));

	if (indexed && !(read_index(unpack, reader, error) &&
			 budget_check_size(job, stats->entries, stats->content_bytes, error)))
		return false;

	const struct budget budget = budget_for_restore(job, unpack->header.frame_size, unpack->report);
	const struct frame_reader_plan plan = {
		.unpack = unpack,
		.workers = unpack->listener ? 1 : budget.workers,
		.first_worker = 1,
		.transfer = budget.transfer,
		.entries.count = stats->entries,
	};

	if (selection &&
	    !selection_open_stage_dirs(selection, &unpack->header, indexed ? stats : NULL, error))
		return false;
	ledger_tap(ledger, STAGE_FILES);
	if (!indexed)
		return frame_reader_run_forward(&plan, reader, error);
	expect_selected(unpack);
	return split ? arms_run(&plan, error)
		     : frame_reader_run_indexed(&plan, &unpack->cancel, ledger, error);
}

bool native_unpack(struct unpack *unpack, struct error *error)
{
	struct reader reader = { 0 };
	bool ok = read_header(unpack, &reader, error) && unpack_frames(unpack, &reader, error);

	reader_free(&reader);
	return ok;
}
