#include "restore/source/unpacker.h"

#include <inttypes.h>
#include <string.h>

#include "cachepipe/archive/tar/scan.h"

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

bool unpacker_unpack(struct unpacker *unpacker, const struct frame *frame, struct ledger *ledger,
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

void unpacker_close(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->decompressor);
	buffer_free(&unpacker->tar);
	sink_worker_close(&unpacker->worker);
}
