/*
 * The sources for a plain archive of ours, whose frames hold tar.
 *
 * The workers of a group share one stream of frames. They take turns to read a frame from it, and each then
 * checks and unpacks its own while the others go on. The stream is either all the archive, or the frames that
 * the index shows to be needed and the local cache lacks.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/tar/scan.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "restore/source/source.h"
#include "restore/split/arms.h"

/* Checking a frame, and handing its entries to the sink */

/* One worker's part. Set the first three, and zero the rest. */
struct unpacker {
	struct sink *sink;
	struct split_range entries; /* Those that are this worker's to deliver; a frame may hold others. */
	const struct cancel *cancel;

	ZSTD_DCtx *decompressor;
	struct buffer tar;
	struct sink_worker worker;
};

static bool fail_mismatch(const struct frame *frame, struct error *error)
{
	return fail_damaged(error, "frame %" PRIu64 " does not hold what its descriptor says",
			    frame->sequence);
}

static bool check_entry(const struct header *header, const struct entry *entry, struct error *error)
{
	const struct header_path *path = header_path_of(header, entry->name);

	if (!path)
		return fail_damaged(error, "'%s' lies outside the paths that its header declares",
				    entry->name);

	bool is_path = strcmp(entry->name, path->name) == 0;
	bool kind_fits = is_path ? entry->kind == path->kind : path->kind == ENTRY_DIRECTORY;

	if (entry->kind == ENTRY_SPECIAL || !kind_fits)
		return fail_damaged(error, "'%s' is of a kind that cannot stand there", entry->name);
	return entry->kind != ENTRY_HARDLINK ||
	       (name_within(entry->link, path->name) && name_compare(entry->link, entry->name) < 0) ||
	       fail_damaged(error, "'%s' is a hard link to '%s', which is no earlier entry of the same path",
			    entry->name, entry->link);
}

static bool deliver(struct unpacker *unpacker, uint64_t number, const struct payload *payload,
		    struct error *error)
{
	struct sink *sink = unpacker->sink;
	bool is_ours = number - unpacker->entries.first < unpacker->entries.count;

	return !is_ours || sink->type->take(sink, &unpacker->worker, payload, error);
}

/* Of a frame's entries so far. */
struct progress {
	uint32_t entries;
	uint64_t content_bytes;
	char last_name[NAME_LIMIT + 1];
};

static bool unpack_entry(struct unpacker *unpacker, const struct frame *frame, const struct payload *payload,
			 struct progress *seen, struct error *error)
{
	const struct entry *entry = &payload->entry;

	if (!check_entry(&unpacker->sink->reading->archive.header, entry, error))
		return false;

	/* Strict order, within the descriptor's names, is what rules out two entries of one name. */
	bool in_order = seen->entries == 0 ? strcmp(entry->name, buffer_text(&frame->first_name)) == 0
					   : name_compare(seen->last_name, entry->name) < 0;

	if (!in_order || seen->entries == frame->entries || (entry->size > 0 && !payload->data))
		return fail_mismatch(frame, error);
	memcpy(seen->last_name, entry->name, strlen(entry->name) + 1);
	seen->content_bytes += entry->size;
	return deliver(unpacker, frame->first_entry + seen->entries++, payload, error);
}

static bool unpack_entries(struct unpacker *unpacker, const struct frame *frame, struct tar_scan *scan,
			   struct error *error)
{
	struct payload payload = { .kind = PAYLOAD_WHOLE };
	struct progress seen = { 0 };

	for (;;) {
		if (!cancel_check(unpacker->cancel, error) ||
		    !tar_scan_next(scan, &payload.entry, &payload.data, error))
			return false;
		if (!payload.entry.name)
			break;
		if (!unpack_entry(unpacker, frame, &payload, &seen, error))
			return false;
	}
	return (seen.entries == frame->entries && seen.content_bytes == frame->content_bytes &&
		strcmp(seen.last_name, buffer_text(&frame->last_name)) == 0 &&
		!tar_scan_saw_end_marker(scan)) ||
	       fail_mismatch(frame, error);
}

/* `entry` is all of the file's header for a first piece, and only its name for a later one. */
static bool deliver_piece(struct unpacker *unpacker, const struct frame *frame, const struct entry *entry,
			  struct error *error)
{
	const struct payload payload = {
		.kind = frame->kind == FRAME_FIRST_PIECE ? PAYLOAD_FIRST_PIECE : PAYLOAD_NEXT_PIECE,
		.entry = *entry,
		.data = unpacker->tar.data + frame->piece.data_start,
		.extents = frame->piece.extents.items,
		.extent_count = frame->piece.extents.count,
	};

	/* Another worker may not have checked the first piece yet. */
	if (!name_is_valid(entry->name) || strcmp(entry->name, ".") == 0)
		return fail_damaged(error, "it holds the malformed name '%s'", entry->name);
	if (!check_entry(&unpacker->sink->reading->archive.header, entry, error))
		return false;
	return deliver(unpacker, frame->first_entry + frame->entries - 1, &payload, error);
}

static bool unpack_first_piece(struct unpacker *unpacker, const struct frame *frame,
			       struct tar_reader *reader, struct error *error)
{
	struct entry entry;

	if (!tar_reader_next(reader, &entry, error))
		return false;

	bool is_as_described = entry.name && strcmp(entry.name, buffer_text(&frame->first_name)) == 0 &&
			       entry.kind == ENTRY_FILE && entry.size == frame->piece.file_size;

	return is_as_described ? deliver_piece(unpacker, frame, &entry, error) : fail_mismatch(frame, error);
}

static bool unpack_tar(struct unpacker *unpacker, const struct frame *frame, struct error *error)
{
	static const uint8_t end_marker[TAR_END_SIZE];

	if (frame->kind == FRAME_END)
		return memcmp(unpacker->tar.data, end_marker, TAR_END_SIZE) == 0 ||
		       fail_mismatch(frame, error);
	if (frame->kind == FRAME_NEXT_PIECE)
		return deliver_piece(unpacker, frame,
				     &(struct entry){ .name = buffer_text(&frame->first_name) }, error);
	if (frame->kind == FRAME_ENTRIES) {
		struct tar_scan scan = { .tar = &unpacker->tar };
		bool ok = unpack_entries(unpacker, frame, &scan, error);

		tar_scan_close(&scan);
		return ok;
	}

	struct tar_reader *reader = tar_reader_of(&unpacker->tar, error);
	bool ok = reader && unpack_first_piece(unpacker, frame, reader, error);

	tar_reader_free(reader);
	return ok;
}

static bool unpack_frame(struct unpacker *unpacker, const struct frame *frame, struct ledger *ledger,
			 struct error *error)
{
	if (!unpacker->decompressor && !(unpacker->decompressor = ZSTD_createDCtx()))
		return fail_memory(error);
	if (!frame_unpack(frame, unpacker->decompressor, &unpacker->tar, error))
		return false;
	ledger_tap(ledger, STAGE_CODEC);
	if (!unpack_tar(unpacker, frame, error))
		return false;
	reading_add_tally(unpacker->sink->reading, &unpacker->worker.tally);
	ledger_tap(ledger, unpacker->sink->type->stage);
	return true;
}

static void unpacker_close(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->decompressor);
	buffer_free(&unpacker->tar);
	sink_worker_close(&unpacker->worker);
}

/* The local cache keeps each frame with its descriptor, under the checksum that the index has for that. */

static bool local_frame_exists(const struct reading *reading, const struct index_record *record)
{
	return local_cache_has(reading->local_cache, record->descriptor_checksum, record->size);
}

static bool local_frame_is_sound(const struct buffer *bytes, const struct index_record *record)
{
	struct buffer descriptor = { .data = bytes->data };
	enum section_type type;
	struct wire_in body;
	struct error ignored;

	if (bytes->size < SECTION_OVERHEAD ||
	    !section_measure(bytes->data, &type, &descriptor.size, &ignored))
		return false;
	if (descriptor.size > bytes->size || !section_open(&descriptor, SECTION_DESCRIPTOR, &body, &ignored))
		return false;
	return memcmp(section_checksum(&descriptor), record->descriptor_checksum, DIGEST_SIZE) == 0 &&
	       digest_matches(bytes->data + descriptor.size, bytes->size - descriptor.size, record->digest);
}

/*
 * Fills `bytes` with what the archive has at this record, held to its digests. False if they are not there.
 */
static bool local_frame_read(const struct reading *reading, const struct index_record *record,
			     struct buffer *bytes)
{
	if (!local_cache_read(reading->local_cache, record->descriptor_checksum, record->size, bytes))
		return false;
	if (local_frame_is_sound(bytes, record))
		return true;
	local_cache_drop_damaged(reading->local_cache, record->descriptor_checksum);
	return false;
}

/* For a frame that has passed its checks. */
static void local_frame_write(const struct reading *reading, const struct frame *frame)
{
	const struct buffer pieces[] = { frame->descriptor, frame->packed };

	local_cache_write(reading->local_cache, section_checksum(&frame->descriptor), pieces,
			  COUNT_OF(pieces));
}

/* The stream of frames */

struct frame_reader;

enum frame_origin {
	FROM_NOWHERE, /* There are no more frames. */
	FROM_STORE,
	FROM_LOCAL_CACHE,
};

/* Reads the next frame, if there is one, and sets `ended` after the last. */
typedef bool read_frame(struct frame_reader *frame_reader, struct frame *frame, enum frame_origin *origin,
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

static bool read_frame_from(struct frame_reader *frame_reader, struct stream_in in,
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
		  read_frame_from(frame_reader, alone.reader.in, record, frame, error);

	stored_stream_close(&alone);
	return ok;
}

static bool read_local(struct frame_reader *frame_reader, const struct index_record *record,
		       struct frame *frame, enum frame_origin *origin, struct error *error)
{
	struct reading *reading = frame_reader->group->sink->reading;
	struct buffer *bytes = &frame_reader->local_bytes;
	bool is_there = local_frame_read(reading, record, bytes);
	struct wire_in in = { .at = bytes->data, .left = bytes->size };

	ledger_tap(frame_reader->stream.ledger, STAGE_FILES);
	if (!is_there)
		return fetch_alone(frame_reader, record, frame, error);
	if (!read_frame_from(frame_reader, (struct stream_in){ read_memory, &in }, record, frame, error))
		return false;
	*origin = FROM_LOCAL_CACHE;
	reading->reused_bytes +=
		frame->kind == FRAME_ENTRIES ? frame->content_bytes : frame_piece_size(frame);
	return true;
}

static bool next_by_index(struct frame_reader *frame_reader, struct frame *frame, enum frame_origin *origin,
			  struct error *error)
{
	const struct index_record *record = next_wanted(frame_reader->group, &frame_reader->next_record);

	frame_reader->ended = !record;
	if (!record)
		return reader_indexed_end(&frame_reader->stream.reader, error);
	*origin = FROM_STORE;
	if (frame_reader->is_local[frame_reader->next_record - 1])
		return read_local(frame_reader, record, frame, origin, error);
	return reader_indexed(&frame_reader->stream.reader, record, frame, error);
}

static bool next_in_order(struct frame_reader *frame_reader, struct frame *frame, enum frame_origin *origin,
			  struct error *error)
{
	struct reading *reading = frame_reader->group->sink->reading;

	if (!reader_next(&frame_reader->stream.reader, frame, error))
		return false;
	if (__builtin_add_overflow(frame_reader->content_bytes, frame->content_bytes,
				   &frame_reader->content_bytes))
		frame_reader->content_bytes = UINT64_MAX;
	*origin = FROM_STORE;
	frame_reader->ended = frame->kind == FRAME_END;
	if (!budget_check_size(reading->job->agent, frame_reader->stream.reader.entries,
			       frame_reader->content_bytes, error))
		return false;
	return !frame_reader->ended ||
	       reader_end(&frame_reader->stream.reader, &reading->archive.index, error);
}

static bool take_turn(struct frame_reader *frame_reader, struct frame *frame, enum frame_origin *origin,
		      struct ledger *ledger, struct error *error)
{
	*origin = FROM_NOWHERE;
	if (!turns_begin(&frame_reader->turns, ledger, error))
		return false;
	frame_reader->stream.ledger = ledger;
	if (!frame_reader->ended && !frame_reader->read(frame_reader, frame, origin, error))
		return false;
	turns_end(&frame_reader->turns, ledger);
	return true;
}

static bool unpack(struct unpacker *unpacker, const struct frame *frame, enum frame_origin origin,
		   struct ledger *ledger, struct error *error)
{
	const struct reading *reading = unpacker->sink->reading;

	if (!unpack_frame(unpacker, frame, ledger, error))
		return false;
	if (origin == FROM_STORE && reading->local_cache) {
		local_frame_write(reading, frame);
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
	enum frame_origin origin;
	bool ok;

	do {
		ok = take_turn(frame_reader, &frame, &origin, ledger, error);
		if (ok && origin != FROM_NOWHERE)
			ok = unpack(&unpacker, &frame, origin, ledger, error);
	} while (ok && origin != FROM_NOWHERE);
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

/* Reads every frame from the end of the header, and then the index and the footer. */
static bool read_all_frames(const struct worker_group *group, struct error *error)
{
	const struct download_range rest = { group->sink->reading->archive.header_size, DOWNLOAD_END };

	return run(&(struct frame_reader){ .group = group, .read = next_in_order }, &rest, 1, error);
}

/* Sorts the wanted frames into the local ones and ranges to fetch. Returns the number of ranges. */
static size_t plan_ranges(const struct worker_group *group, bool *is_local, struct download_range *ranges)
{
	const struct reading *reading = group->sink->reading;
	size_t count = 0, at = 0;
	uint64_t size = 0, frames = 0;

	for (const struct index_record *record; (record = next_wanted(group, &at));) {
		is_local[at - 1] = local_frame_exists(reading, record);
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

/* Reads only the frames that hold entries of the worker group's which its sink wants. */
static bool read_wanted_frames(const struct worker_group *group, struct error *error)
{
	size_t records = group->sink->reading->archive.index.records.count;
	AUTO_FREE struct download_range *ranges = memory_new(records, sizeof(*ranges));
	AUTO_FREE bool *is_local = memory_new(records, sizeof(*is_local));
	struct frame_reader frame_reader = { .group = group, .read = next_by_index, .is_local = is_local };

	return run(&frame_reader, ranges, plan_ranges(group, is_local, ranges), error);
}

/* The sources */

static bool read_stream(struct sink *sink, struct error *error)
{
	if (!source_do_without_split(sink, "a store that serves ranges, and this one does not", error))
		return false;
	if (!source_prepare(sink, error))
		return false;

	const struct worker_group group = worker_group_for_all(sink, UINT64_MAX);

	return read_all_frames(&group, error);
}

static bool read_in_two_arms(const struct worker_group *group, struct error *error)
{
	const struct index *index = &group->sink->reading->archive.index;
	AUTO_FREE struct split_chunk *frames = memory_new(index->records.count, sizeof(*frames));

	for (size_t i = 0; i < index->records.count; i++)
		frames[i] = (struct split_chunk){ index->records.items[i].entries,
						  index->records.items[i].content_bytes };
	return arms_run(group, read_wanted_frames, frames, index->records.count, error);
}

static bool read_indexed(struct sink *sink, struct error *error)
{
	const struct stats *stats = &sink->reading->archive.index.stats;
	struct job_progress *progress = sink->reading->job->progress;

	if (!budget_check_size(sink->reading->job->agent, stats->entries, stats->content_bytes, error))
		return false;
	if (!source_prepare(sink, error))
		return false;
	progress->archive_total = progress->archive_bytes;

	const struct worker_group group = worker_group_for_all(sink, stats->entries);

	return source_should_split(sink) ? read_in_two_arms(&group, error)
					 : read_wanted_frames(&group, error);
}

const struct source source_stream = { .index = SOURCE_MEETS_INDEX, .read = read_stream };
const struct source source_indexed = { .index = SOURCE_NEEDS_INDEX, .read = read_indexed };
const struct source source_index_only = { .index = SOURCE_NEEDS_INDEX, .read = sink_do_nothing };
