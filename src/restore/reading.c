#include "restore/reading.h"

#include "cachepipe/archive/median.h"
#include "cachepipe/job/lookup.h"
#include "restore/source/container.h"
#include "restore/source/source.h"

void unpack_open(struct unpack *unpack, const struct job *job, struct report *report)
{
	*unpack = (struct unpack){ .job = job, .report = report, .verifier.lock = PTHREAD_MUTEX_INITIALIZER };
	cancel_init(&unpack->cancel, job->cancel);
	job->progress->entries = 0;
	job->progress->content_bytes = 0;
	job->progress->archive_bytes = 0;
}

void unpack_close(struct unpack *unpack)
{
	download_close(unpack->download);
	verifier_free(&unpack->verifier);
	header_free(&unpack->header);
	index_free(&unpack->index);
	median_free(unpack->median);
	cancel_destroy(&unpack->cancel);
}

bool unpack_find(struct unpack *unpack)
{
	const struct job *job = unpack->job;

	return lookup(job, &unpack->cancel, unpack->report, job->lookup_only ? NULL : &unpack->download);
}

bool unpack_is_native(const struct unpack *unpack)
{
	size_t size;
	const uint8_t *head = download_head(unpack->download, &size);

	return header_starts(head, size);
}

bool unpack_run(struct unpack *unpack)
{
	struct job_progress *progress = unpack->job->progress;
	struct report *report = unpack->report;
	struct error *error = &report->error;
	uint64_t size = download_size(unpack->download);

	progress->archive_total = size == DOWNLOAD_END ? 0 : size;
	report->foreign = !unpack_is_native(unpack);
	if (!(unpack->median = median_new()))
		return fail_memory(error);
	if (!(report->foreign ? foreign_unpack : native_unpack)(unpack, error) ||
	    !verifier_finish(&unpack->verifier, error))
		return false;
	report->entries = progress->entries;
	report->files = unpack->files;
	report->content_bytes = progress->content_bytes;
	report->median_file_size = median_get(unpack->median);

	/* Arms and the search for the index read some bytes twice. */
	report->archive_bytes = progress->archive_bytes < size ? progress->archive_bytes : size;
	return true;
}

bool unpack_count(struct unpack *unpack, struct unpack_tally *tally, const struct entry *entry,
		  struct error *error)
{
	tally->entries++;
	if (entry->kind != ENTRY_FILE)
		return true;
	tally->files++;
	tally->content_bytes += entry->size;
	return median_add(unpack->median, entry->size) || fail_memory(error);
}

void unpack_add_tally(struct unpack *unpack, struct unpack_tally *tally)
{
	unpack->job->progress->entries += tally->entries;
	unpack->job->progress->content_bytes += tally->content_bytes;
	unpack->files += tally->files;
	*tally = (struct unpack_tally){ 0 };
}

bool unpack_verifier(struct unpack *unpack, const struct entry *entry, struct error *error)
{
	const struct inspect_listener *listener = unpack->listener;

	return verifier_add(&unpack->verifier, entry, error) &&
	       (!listener || listener->entry(listener->context, entry, error));
}

bool unpack_open_inflow(struct inflow *inflow, const struct download_range *ranges, size_t count,
			const struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	inflow->reader = download_reader_open(inflow->unpack->download, ranges, count, budget, cancel,
					      inflow->ledger, error);
	return inflow->reader;
}

/* Whoever reads has been decoding since the last read. */
static bool read_inflow(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct inflow *inflow = context;

	ledger_tap(inflow->ledger, STAGE_CODEC);
	if (!download_read(inflow->reader, data, size, got, inflow->ledger, error))
		return false;
	inflow->unpack->job->progress->archive_bytes += *got;
	return true;
}

struct stream_in unpack_stream(struct inflow *inflow)
{
	return (struct stream_in){ read_inflow, inflow };
}

void unpack_close_inflow(struct inflow *inflow)
{
	download_reader_close(inflow->reader);
	inflow->reader = NULL;
	ledger_tap(inflow->ledger, STAGE_NETWORK);
}
