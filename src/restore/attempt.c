#include "restore/attempt.h"

#include "cachepipe/job/lookup.h"
#include "restore/source/container.h"
#include "restore/source/source.h"

/* How often an object may be replaced while it is being read. */
#define ATTEMPTS 3

/* Reads the header, if the object has one, and lets the sink choose from it. NULL on failure. */
static const struct source *begin_reading(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	uint64_t size = download_size(reading->download);
	enum sink_need need;

	reading->job->progress->archive_total = size == DOWNLOAD_END ? 0 : size;
	reading->foreign = !container_is_ours(reading);
	if (reading->foreign)
		return &source_foreign;
	if (!container_read_header(reading, error))
		return NULL;
	if (reading->header.features & HEADER_INCREMENTAL) {
		error_set(error, ERROR_FAILED, "it is an incremental cache, which this version cannot read");
		return NULL;
	}
	if (!sink->type->choose(sink, &need, error))
		return NULL;
	ledger_tap(reading->ledger, STAGE_FILES);
	return source_choose(sink, need);
}

static bool read_match(struct sink *sink, struct error *error)
{
	const struct source *source = begin_reading(sink, error);

	if (!source)
		return false;
	if (source->index == SOURCE_NEEDS_INDEX && !container_read_index(sink->reading, error))
		return false;
	if (!source->read(sink, error))
		return false;

	/* The index and the attachments have been read and checked, and nothing has been shown yet. */
	return sink->type->finish(sink, error);
}

static bool is_to_be_read(const struct job *job, const struct report *report)
{
	if (job->lookup_only)
		return false;
	return report->result == REPORT_HIT || (report->result == REPORT_FALLBACK && !job->exact_only);
}

static bool find_and_read(struct sink *sink, struct report *report, bool *was_read)
{
	struct reading *reading = sink->reading;
	const struct job *job = reading->job;

	ledger_tap(reading->ledger, STAGE_FILES);
	if (!lookup(job, &reading->cancel, report, job->lookup_only ? NULL : &reading->download))
		return false;
	if (!is_to_be_read(job, report))
		return true;
	*was_read = read_match(sink, &report->error);
	report->foreign = reading->foreign;
	report->workers = reading->budget.workers;
	report->connections = reading->budget.transfer.connections;
	report->split = reading->split;
	if (*was_read)
		reading_report_counts(reading, report);
	return *was_read;
}

static bool attempt(const struct job *job, struct sink *sink, struct report *report, bool *was_read)
{
	struct reading reading;
	bool ok = reading_open(&reading, job, &report->ledger, &report->spill, &report->error);

	if (ok) {
		sink->reading = &reading;
		ok = sink->type->open(sink, &report->error) && find_and_read(sink, report, was_read);
		sink->type->close(sink);
		sink->reading = NULL;
	}
	reading_close(&reading);
	return ok;
}

bool attempt_until_stable(const struct job *job, struct sink *sink, struct report *report)
{
	bool was_read = false;

	for (int attempts = 1; !attempt(job, sink, report, &was_read); attempts++) {
		if (report->error.kind != ERROR_CHANGED || attempts == ATTEMPTS) {
			report->result = REPORT_ERROR;
			break;
		}
		report_free(report);
	}
	return was_read;
}
