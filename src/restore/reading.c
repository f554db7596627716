#include "restore/reading.h"

#include "cachepipe/archive/median.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"

void reading_open(struct reading *reading, const struct job *job, const struct restore_request *request,
		  struct ledger *ledger, struct spill *spill)
{
	*reading = (struct reading){ .job = job, .request = request, .ledger = ledger, .spill = spill };
	reading->archive = (struct stored_archive){ .trust = &job->agent->trust,
						    .budget = budget_for_restore(job, 0, spill).transfer,
						    .cancel = &reading->cancel,
						    .ledger = ledger,
						    .bytes_read = &job->progress->archive_bytes };
	cancel_init(&reading->cancel, job->agent->cancel);
	job->progress->entries = 0;
	job->progress->content_bytes = 0;
	job->progress->archive_bytes = 0;
	reading->median = median_new();
}

void reading_take_match(struct reading *reading, struct match *match)
{
	reading->archive.store = match->store;
	reading->archive.key = store_has(match->store, STORE_ONE_OBJECT) ? NULL : match->key;
	reading->archive.download = match->download;
	match->download = NULL;
}

void reading_close(struct reading *reading)
{
	stored_archive_close(&reading->archive);
	local_cache_close(reading->local_cache);
	state_free(reading->state);
	median_free(reading->median);
	cancel_destroy(&reading->cancel);
}

/* A time before 1970 counts as then, and one after 2262 likewise. */
static int64_t nanoseconds(struct timespec time)
{
	if (time.tv_sec < 0)
		return 0;
	return time.tv_sec < INT64_MAX / SECOND - 1 ? time.tv_sec * SECOND + time.tv_nsec : INT64_MAX;
}

bool reading_count(struct reading *reading, struct tally *tally, const struct entry *entry,
		   struct error *error)
{
	tally->entries++;
	if (nanoseconds(entry->mtime) > tally->newest)
		tally->newest = nanoseconds(entry->mtime);
	if (entry->kind != ENTRY_FILE)
		return true;
	tally->files++;
	tally->content_bytes += entry->size;
	return median_add(reading->median, entry->size) || fail_memory(error);
}

void reading_add_tally(struct reading *reading, struct tally *tally)
{
	reading->job->progress->entries += tally->entries;
	reading->job->progress->content_bytes += tally->content_bytes;
	reading->files += tally->files;
	reading->reused_bytes += tally->reused_bytes;
	for (int64_t newest = reading->newest; tally->newest > newest;)
		if (atomic_compare_exchange_weak(&reading->newest, &newest, tally->newest))
			break;
	*tally = (struct tally){ 0 };
}

const struct stats *reading_stats(const struct reading *reading)
{
	return stored_archive_is_incremental(&reading->archive) ? &reading->archive.manifest.stats
								: &reading->archive.index.stats;
}

bool reading_has_no_files(const struct reading *reading)
{
	return !reading->foreign && stats_has_no_files(reading_stats(reading));
}

uint64_t reading_whole_size(const struct reading *reading)
{
	uint64_t size = download_size(reading->archive.download);

	return size == DOWNLOAD_END ? reading->job->progress->archive_bytes : size;
}

void reading_report_counts(const struct reading *reading, struct report *report)
{
	const struct job_progress *progress = reading->job->progress;

	report->entries = progress->entries;
	report->files = reading->files;
	report->content_bytes = progress->content_bytes;
	report->median_file_size = median_get(reading->median);
	report->reused_bytes = reading->reused_bytes;
	report->archive_bytes = progress->archive_bytes;

	/* The arms of a split, and the search for the index, read some bytes twice. */
	if (!stored_archive_is_incremental(&reading->archive))
		report->archive_bytes =
			least(report->archive_bytes, download_size(reading->archive.download));
}
