#include "restore/source/frame_reader.h"

#include <stdlib.h>

#include "restore/source/container.h"
#include "restore/source/inflow.h"
#include "restore/source/turns.h"
#include "restore/source/unpacker.h"

struct frame_reader;

/* Reads the next frame, if there is one, and sets `ended` after the last. */
typedef bool read_frame(struct frame_reader *frame_reader, struct frame *frame, bool *got,
			struct error *error);

struct frame_reader {
	const struct crew *crew;
	read_frame *read;
	struct turns turns;

	/* These belong to the worker whose turn it is. */
	struct inflow inflow;
	struct reader reader;
	size_t next_record;
	uint64_t content_bytes;
	bool ended;
};

/* A later piece of a file begins no entry, and goes with the one before. */
static struct split_range entries_touched_by(const struct index_record *record)
{
	if (record->entries == 0)
		return (struct split_range){ record->first_entry - 1, 1 };
	return (struct split_range){ record->first_entry, record->entries };
}

static bool ranges_overlap(struct split_range a, struct split_range b)
{
	return a.first < b.first + b.count && b.first < a.first + a.count;
}

/* The record of the next frame from `*at` that the crew needs, or NULL. */
static const struct index_record *next_wanted(const struct crew *crew, size_t *at)
{
	const struct sink *sink = crew->sink;
	const struct index *index = &sink->reading->index;

	while (*at + 1 < index->records.count) {
		const struct index_record *record = &index->records.items[(*at)++];

		if (ranges_overlap(entries_touched_by(record), crew->entries) &&
		    sink->type->wants(sink, record->first_name, record->last_name))
			return record;
	}
	return NULL;
}

static bool read_indexed(struct frame_reader *frame_reader, struct frame *frame, bool *got,
			 struct error *error)
{
	const struct index_record *record = next_wanted(frame_reader->crew, &frame_reader->next_record);

	*got = record;
	frame_reader->ended = !record;
	return record ? reader_indexed(&frame_reader->reader, record, frame, error)
		      : reader_indexed_end(&frame_reader->reader, error);
}

static bool read_forward(struct frame_reader *frame_reader, struct frame *frame, bool *got,
			 struct error *error)
{
	struct reading *reading = frame_reader->inflow.reading;

	if (!reader_next(&frame_reader->reader, frame, error))
		return false;
	if (__builtin_add_overflow(frame_reader->content_bytes, frame->content_bytes,
				   &frame_reader->content_bytes))
		frame_reader->content_bytes = UINT64_MAX;
	*got = true;
	frame_reader->ended = frame->kind == FRAME_END;
	if (!budget_check_size(reading->job, frame_reader->reader.entries, frame_reader->content_bytes,
			       error))
		return false;
	return !frame_reader->ended || reader_end(&frame_reader->reader, &reading->index, error);
}

static bool take_turn(struct frame_reader *frame_reader, struct frame *frame, bool *got,
		      struct ledger *ledger, struct error *error)
{
	*got = false;
	if (!turns_begin(&frame_reader->turns, ledger, error))
		return false;
	frame_reader->inflow.ledger = ledger;
	if (!frame_reader->ended && !frame_reader->read(frame_reader, frame, got, error))
		return false;
	turns_end(&frame_reader->turns, ledger);
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct frame_reader *frame_reader = context;
	const struct crew *crew = frame_reader->crew;
	struct unpacker unpacker = { .sink = crew->sink, .entries = crew->entries, .cancel = crew->cancel };
	struct frame frame = { 0 };
	bool ok = true, got = true;

	while (ok && got) {
		ok = take_turn(frame_reader, &frame, &got, ledger, error);
		if (ok && got)
			ok = unpacker_unpack(&unpacker, &frame, ledger, error);
	}
	frame_free(&frame);
	unpacker_close(&unpacker);
	return ok;
}

static bool run(const struct crew *crew, read_frame *read, const struct download_range *ranges, size_t count,
		struct error *error)
{
	struct reading *reading = crew->sink->reading;
	struct frame_reader frame_reader = {
		.crew = crew,
		.read = read,
		.inflow = { .reading = reading, .ledger = crew->ledger },
		.reader = container_frame_reader(reading),
	};

	frame_reader.reader.in = inflow_stream(&frame_reader.inflow);
	if (!inflow_open(&frame_reader.inflow, ranges, count, &crew->transfer, crew->cancel, error))
		return false;
	turns_init(&frame_reader.turns, crew->cancel);

	bool ok = crew_run(crew, work, &frame_reader, error);

	turns_destroy(&frame_reader.turns);
	frame_reader.inflow.ledger = crew->ledger;
	inflow_close(&frame_reader.inflow);
	reader_free(&frame_reader.reader);
	return ok;
}

bool frame_reader_run_forward(const struct crew *crew, struct error *error)
{
	const struct download_range rest = { crew->sink->reading->header_size, DOWNLOAD_END };

	return run(crew, read_forward, &rest, 1, error);
}

bool frame_reader_run_indexed(const struct crew *crew, struct error *error)
{
	struct download_range *ranges = calloc(crew->sink->reading->index.records.count, sizeof(*ranges));
	size_t count = 0, at = 0;

	if (!ranges)
		return fail_memory(error);
	for (const struct index_record *record; (record = next_wanted(crew, &at));) {
		if (count == 0 || ranges[count - 1].end != record->offset)
			ranges[count++].start = record->offset;
		ranges[count - 1].end = record->offset + record->size;
	}

	bool ok = count == 0 || run(crew, read_indexed, ranges, count, error);

	free(ranges);
	return ok;
}
