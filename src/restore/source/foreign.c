/*
 * Another tool's tar. The main thread decodes it, since nothing in it can be found without reading all that
 * comes before.
 */
#include <string.h>

#include "cachepipe/archive/decoder.h"
#include "restore/sink/foreign_queue.h"
#include "restore/source/source.h"

/* The tar that an entry may take besides its data, and that may follow the last. More is a bomb. */
#define HEADER_ALLOWANCE (16 * KIB)
#define TRAILER_ALLOWANCE (64 * MIB)

struct foreign {
	struct reading *reading;
	struct sink *sink;
	struct sink_worker worker;
	struct decoder *decoder;
	struct tar_reader *reader;
	uint64_t entries, content_bytes, tar_bytes; /* Selected or not. */
};

static bool supply(void *context, const void **data, size_t *size, struct error *error)
{
	struct foreign *foreign = context;

	reading_add_tally(foreign->reading, &foreign->worker.tally);
	if (!cancel_check(&foreign->reading->cancel, error) ||
	    !decoder_read(foreign->decoder, data, size, error))
		return false;
	foreign->tar_bytes += *size;
	return foreign->tar_bytes <=
		       foreign->content_bytes + foreign->entries * HEADER_ALLOWANCE + TRAILER_ALLOWANCE ||
	       fail_damaged(error, "its tar runs more than %zu MiB past the limit for its entries",
			    TRAILER_ALLOWANCE / MIB);
}

static bool take_entry(struct foreign *foreign, const struct entry *entry, struct error *error)
{
	struct reading *reading = foreign->reading;

	if (__builtin_add_overflow(foreign->content_bytes, entry->size, &foreign->content_bytes))
		foreign->content_bytes = UINT64_MAX;
	if (!budget_check_size(reading->job->agent, ++foreign->entries, foreign->content_bytes, error))
		return false;
	if (entry->kind == ENTRY_SPECIAL) {
		warning(reading->job->agent->warnings, "skipping '%s': it is a socket, FIFO or device",
			entry->name);
		return true;
	}

	/* GNU tar writes a file that it was given twice as a link to itself. */
	if (entry->kind == ENTRY_HARDLINK && strcmp(entry->name, entry->link) == 0)
		return true;
	return foreign->sink->type->take_foreign(foreign->sink, &foreign->worker, entry, foreign->reader,
						 error);
}

static bool take_entries(struct foreign *foreign, struct error *error)
{
	struct entry entry;
	const void *data;
	size_t size;

	do {
		if (!tar_reader_next(foreign->reader, &entry, error) ||
		    (entry.name && !take_entry(foreign, &entry, error)))
			return false;
	} while (entry.name);
	if (!tar_reader_saw_end_marker(foreign->reader))
		return fail_damaged(error, "its tar has no end marker, so it was probably cut short");

	/* The checksum of a zstd or gzip stream comes last. */
	do {
		if (!supply(foreign, &data, &size, error))
			return false;
	} while (size > 0);
	return true;
}

static bool feed_sink(struct foreign *foreign, struct error *error)
{
	struct sink *sink = foreign->sink;

	foreign->reader = tar_reader_new(supply, foreign, error);
	if (!foreign->reader || !sink->type->begin_foreign(sink, error))
		return false;

	bool taken = take_entries(foreign, error);

	if (!taken)
		cancel_raise(&foreign->reading->cancel, error);
	return sink->type->end_foreign(sink, error) && taken;
}

static bool read_foreign(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	const struct download_range all = { 0, DOWNLOAD_END };
	struct foreign foreign = { .reading = reading, .sink = sink };
	struct stored_stream stream;
	size_t head_size;
	const uint8_t *head = download_head(reading->archive.download, &head_size);

	reading->budget = budget_for_restore(reading->job, BUNDLE_SIZE, reading->spill);
	stored_stream_open(&stream, &reading->archive, reading->ledger);
	foreign.decoder = decoder_new(head, head_size, stream.reader.in, error);
	if (!foreign.decoder)
		return false;

	bool ok = source_do_without_split(sink, "an archive with an index, and another tool made this one",
					  error) &&
		  stored_stream_fetch(&stream, &all, 1, &reading->budget.transfer, &reading->cancel, error) &&
		  feed_sink(&foreign, error);

	sink_worker_close(&foreign.worker);
	tar_reader_free(foreign.reader);
	decoder_free(foreign.decoder);
	ledger_tap(reading->ledger, STAGE_CODEC);
	stored_stream_close(&stream);
	return ok;
}

const struct source source_foreign = { .index = SOURCE_HAS_NO_INDEX, .read = read_foreign };
