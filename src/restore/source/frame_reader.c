#include "restore/source/frame_reader.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "restore/source/local_frames.h"
#include "restore/source/turns.h"
#include "restore/source/unpacker.h"

struct frame_reader;

enum got {
	GOT_NOTHING,
	GOT_FETCHED,
	GOT_LOCAL, /* From the local cache. */
};

/* Reads the next frame, if there is one, and sets `ended` after the last. */
typedef bool read_frame(struct frame_reader *frame_reader, struct frame *frame, enum got *got,
			struct error *error);

struct frame_reader {
	const struct worker_group *group;
	read_frame *read;
	const bool *is_local; /* For each record of the index, whether the local cache had its frame. */
	struct turns turns;

	/* These belong to the worker whose turn it is. */
	struct stored_stream stream;
	struct buffer local_bytes;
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

/* The record of the next frame from `*at` that the worker group needs, or NULL. */
static const struct index_record *next_wanted(const struct worker_group *group, size_t *at)
{
	struct sink *sink = group->sink;
	const struct index *index = &sink->reading->archive.index;

	while (*at + 1 < index->records.count) {
		const struct index_record *record = &index->records.items[(*at)++];

		if (ranges_overlap(entries_touched_by(record), group->entries) &&
		    sink->type->wants(sink, record->first_name, record->last_name))
			return record;
	}
	return NULL;
}

static bool read_memory(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct wire_in *in = context;

	(void)error;
	*got = (size_t)least(size, in->left);
	wire_get_bytes(in, data, *got);
	return true;
}

static bool read_aside(struct frame_reader *frame_reader, struct stream_in in,
		       const struct index_record *record, struct frame *frame, struct error *error)
{
	struct reader *reader = &frame_reader->stream.reader;
	const struct stream_in usual = reader->in;

	reader->in = in;

	bool ok = reader_indexed(reader, record, frame, error);

	reader->in = usual;
	return ok;
}

/* For a frame that has left the local cache since the start, or is damaged there. */
static bool fetch_alone(struct frame_reader *frame_reader, const struct index_record *record,
			struct frame *frame, struct error *error)
{
	const struct worker_group *group = frame_reader->group;
	const struct store_budget budget = local_cache_refetch_budget(&group->transfer);
	const struct download_range range = { record->offset, record->offset + record->size };
	struct stored_stream alone;

	stored_stream_open(&alone, frame_reader->stream.archive, frame_reader->stream.ledger);

	bool ok = stored_stream_fetch(&alone, &range, 1, &budget, group->cancel, error) &&
		  read_aside(frame_reader, alone.reader.in, record, frame, error);

	stored_stream_close(&alone);
	return ok;
}

static bool read_local(struct frame_reader *frame_reader, const struct index_record *record,
		       struct frame *frame, enum got *got, struct error *error)
{
	struct reading *reading = frame_reader->group->sink->reading;
	struct buffer *bytes = &frame_reader->local_bytes;
	bool is_there = local_frames_read(reading, record, bytes);
	struct wire_in in = { .at = bytes->data, .left = bytes->size };

	ledger_tap(frame_reader->stream.ledger, STAGE_FILES);
	if (!is_there)
		return fetch_alone(frame_reader, record, frame, error);
	if (!read_aside(frame_reader, (struct stream_in){ read_memory, &in }, record, frame, error))
		return false;
	*got = GOT_LOCAL;
	reading->reused_bytes +=
		frame->kind == FRAME_ENTRIES ? frame->content_bytes : frame_piece_size(frame);
	return true;
}

static bool read_indexed(struct frame_reader *frame_reader, struct frame *frame, enum got *got,
			 struct error *error)
{
	const struct index_record *record = next_wanted(frame_reader->group, &frame_reader->next_record);

	frame_reader->ended = !record;
	if (!record)
		return reader_indexed_end(&frame_reader->stream.reader, error);
	*got = GOT_FETCHED;
	if (frame_reader->is_local[frame_reader->next_record - 1])
		return read_local(frame_reader, record, frame, got, error);
	return reader_indexed(&frame_reader->stream.reader, record, frame, error);
}

static bool read_forward(struct frame_reader *frame_reader, struct frame *frame, enum got *got,
			 struct error *error)
{
	struct reading *reading = frame_reader->group->sink->reading;

	if (!reader_next(&frame_reader->stream.reader, frame, error))
		return false;
	if (__builtin_add_overflow(frame_reader->content_bytes, frame->content_bytes,
				   &frame_reader->content_bytes))
		frame_reader->content_bytes = UINT64_MAX;
	*got = GOT_FETCHED;
	frame_reader->ended = frame->kind == FRAME_END;
	if (!budget_check_size(reading->job, frame_reader->stream.reader.entries, frame_reader->content_bytes,
			       error))
		return false;
	return !frame_reader->ended ||
	       reader_end(&frame_reader->stream.reader, &reading->archive.index, error);
}

static bool take_turn(struct frame_reader *frame_reader, struct frame *frame, enum got *got,
		      struct ledger *ledger, struct error *error)
{
	*got = GOT_NOTHING;
	if (!turns_begin(&frame_reader->turns, ledger, error))
		return false;
	frame_reader->stream.ledger = ledger;
	if (!frame_reader->ended && !frame_reader->read(frame_reader, frame, got, error))
		return false;
	turns_end(&frame_reader->turns, ledger);
	return true;
}

static bool unpack(struct unpacker *unpacker, const struct frame *frame, enum got got, struct ledger *ledger,
		   struct error *error)
{
	const struct reading *reading = unpacker->sink->reading;

	if (!unpacker_unpack(unpacker, frame, ledger, error))
		return false;
	if (got == GOT_FETCHED && reading->local_cache) {
		local_frames_write(reading, frame);
		ledger_tap(ledger, STAGE_FILES);
	}
	return true;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct frame_reader *frame_reader = context;
	const struct worker_group *group = frame_reader->group;
	struct unpacker unpacker = { .sink = group->sink,
				     .entries = group->entries,
				     .cancel = group->cancel };
	struct frame frame = { 0 };
	enum got got;
	bool ok;

	do {
		ok = take_turn(frame_reader, &frame, &got, ledger, error);
		if (ok && got != GOT_NOTHING)
			ok = unpack(&unpacker, &frame, got, ledger, error);
	} while (ok && got != GOT_NOTHING);
	frame_free(&frame);
	unpacker_close(&unpacker);
	return ok;
}

/* `frame_reader` comes with its worker group and its way of reading. */
static bool run(struct frame_reader *frame_reader, const struct download_range *ranges, size_t count,
		struct error *error)
{
	const struct worker_group *group = frame_reader->group;
	struct reading *reading = group->sink->reading;

	stored_stream_open(&frame_reader->stream, &reading->archive, group->ledger);
	if (count > 0 && !stored_stream_fetch(&frame_reader->stream, ranges, count, &group->transfer,
					      group->cancel, error))
		return false;
	turns_init(&frame_reader->turns, group->cancel);

	bool ok = worker_group_run(group, work, frame_reader, error);

	turns_destroy(&frame_reader->turns);
	frame_reader->stream.ledger = group->ledger;
	stored_stream_close(&frame_reader->stream);
	buffer_free(&frame_reader->local_bytes);
	return ok;
}

bool frame_reader_run_forward(const struct worker_group *group, struct error *error)
{
	const struct download_range rest = { group->sink->reading->archive.header_size, DOWNLOAD_END };

	return run(&(struct frame_reader){ .group = group, .read = read_forward }, &rest, 1, error);
}

/* Sorts the wanted frames into the local ones and ranges to fetch. Returns the number of ranges. */
static size_t plan_ranges(const struct worker_group *group, bool *is_local, struct download_range *ranges)
{
	const struct reading *reading = group->sink->reading;
	size_t count = 0, at = 0;
	uint64_t size = 0, frames = 0;

	for (const struct index_record *record; (record = next_wanted(group, &at));) {
		is_local[at - 1] = local_frames_have(reading, record);
		if (is_local[at - 1])
			continue;
		if (count == 0 || ranges[count - 1].end != record->offset)
			ranges[count++].start = record->offset;
		ranges[count - 1].end = record->offset + record->size;
		size += record->size;
		frames++;
	}
	local_cache_make_room(reading->local_cache, size, frames);

	/* The progress display is to end at 100%, though only some frames are fetched. */
	reading->job->progress->archive_total += size;
	return count;
}

bool frame_reader_run_indexed(const struct worker_group *group, struct error *error)
{
	size_t records = group->sink->reading->archive.index.records.count;
	struct download_range *ranges = calloc(records, sizeof(*ranges));
	bool *is_local = calloc(records, sizeof(*is_local));
	struct frame_reader frame_reader = { .group = group, .read = read_indexed, .is_local = is_local };
	bool ok = (ranges && is_local) || fail_memory(error);

	if (ok)
		ok = run(&frame_reader, ranges, plan_ranges(group, is_local, ranges), error);
	free(is_local);
	free(ranges);
	return ok;
}
