#include "cachepipe/archive/incremental/manifest_writer.h"

#include <stdlib.h>
#include <string.h>

#include "archive/incremental/columns.h"
#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/number.h"

/* Every job uploads the whole manifest, so it is worth more than the usual effort. */
#define COLUMN_LEVEL 6

#define TEXT_NAME "CACHEPIPE-INCREMENTAL.txt"

static const char explanation[] =
	"This is the manifest of an incremental cache of cachepipe. The files themselves are in\n"
	"packs, under @packs/ in the same store. To get them as a plain archive, run\n"
	"\n"
	"    cachepipe export --store STORE KEY FILE.tar.zst\n";

struct numbers {
	uint32_t *items;
	size_t count, capacity;
};

struct manifest_writer {
	struct buffer bytes[COLUMN_COUNT];
	struct wire_out columns[COLUMN_COUNT]; /* Each writes to its `bytes`. */
	struct numbers run_frames; /* These become a column last, when the frames are renumbered. */

	/* What the next entry is coded against. */
	struct buffer name;
	struct timespec mtime;
	uint64_t link_number;
	uint32_t run_end;
	struct numbers frontiers; /* For each frame, how far into it the runs have reached. */
};

struct manifest_writer *manifest_writer_new(void)
{
	struct manifest_writer *writer = memory_new(1, sizeof(*writer));

	for (size_t i = 0; i < COLUMN_COUNT; i++)
		writer->columns[i].buffer = &writer->bytes[i];
	return writer;
}

void manifest_writer_free(struct manifest_writer *writer)
{
	if (!writer)
		return;
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		buffer_free(&writer->bytes[i]);
	free(writer->run_frames.items);
	free(writer->frontiers.items);
	buffer_free(&writer->name);
	free(writer);
}

static bool append_number(struct numbers *numbers, uint32_t number)
{
	if (!array_grow(numbers))
		return false;
	numbers->items[numbers->count++] = number;
	return true;
}

static void put(struct manifest_writer *writer, enum column column, uint64_t value)
{
	wire_put_varint(&writer->columns[column], value);
}

static void put_name(struct manifest_writer *writer, const char *name)
{
	const char *previous = buffer_text(&writer->name);
	size_t shared = 0;

	while (previous[shared] != '\0' && previous[shared] == name[shared])
		shared++;
	put(writer, COLUMN_NAME_SHARED, shared);
	wire_put_string(&writer->columns[COLUMN_NAME_REST], name + shared);
	writer->name.size = shared;
	buffer_add(&writer->name, name + shared, strlen(name + shared));
}

static void put_status(struct manifest_writer *writer, const struct entry *entry)
{
	put(writer, COLUMN_MODES, entry->mode);
	put(writer, COLUMN_OWNERS, entry->owner.user);
	put(writer, COLUMN_OWNERS, entry->owner.group);
	put(writer, COLUMN_SECONDS, zigzag((uint64_t)entry->mtime.tv_sec - (uint64_t)writer->mtime.tv_sec));
	put(writer, COLUMN_NANOSECONDS,
	    zigzag((uint64_t)entry->mtime.tv_nsec - (uint64_t)writer->mtime.tv_nsec));
	writer->mtime = entry->mtime;
}

static void put_map(struct manifest_writer *writer, const struct extents *map)
{
	uint64_t end = 0;

	put(writer, COLUMN_EXTENTS, map->count);
	for (size_t i = 0; i < map->count; i++) {
		put(writer, COLUMN_EXTENTS, map->items[i].offset - end);
		put(writer, COLUMN_EXTENTS, map->items[i].size);
		end = map->items[i].offset + map->items[i].size;
	}
}

static bool put_run(struct manifest_writer *writer, const struct run *run, bool is_last)
{
	while (writer->frontiers.count <= run->frame)
		if (!append_number(&writer->frontiers, 0))
			return false;

	uint32_t *frontier = &writer->frontiers.items[run->frame];

	if (run->offset == *frontier)
		put(writer, COLUMN_RUN_OFFSETS, OFFSET_AT_FRONTIER);
	else if (run->offset == writer->run_end)
		put(writer, COLUMN_RUN_OFFSETS, OFFSET_AFTER_PREVIOUS);
	else
		put(writer, COLUMN_RUN_OFFSETS, OFFSET_GIVEN + run->offset);
	put(writer, COLUMN_RUN_SIZES, is_last ? SIZE_THE_REST : run->size);
	writer->run_end = run->offset + run->size;
	*frontier = (uint32_t)most(*frontier, writer->run_end);
	return append_number(&writer->run_frames, run->frame);
}

bool manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *next,
			 struct error *error)
{
	const struct entry *entry = &next->entry;

	if (next->run_count > MANIFEST_RUN_LIMIT)
		return fail(error, ERROR_FAILED, "%s is too large for an incremental cache", entry->name);
	put_name(writer, entry->name);
	put(writer, COLUMN_KINDS, next->map ? KIND_FILE_WITH_HOLES : entry->kind);
	put_status(writer, entry);
	if (entry->kind == ENTRY_FILE) {
		put(writer, COLUMN_SIZES, entry->size);
	} else if (entry->kind == ENTRY_SYMLINK) {
		wire_put_string(&writer->columns[COLUMN_SYMLINKS], entry->link);
	} else if (entry->kind == ENTRY_HARDLINK) {
		put(writer, COLUMN_HARDLINKS, zigzag(next->link_number - writer->link_number));
		writer->link_number = next->link_number;
	}
	if (next->map)
		put_map(writer, next->map);
	for (size_t i = 0; i < next->run_count; i++)
		if (!put_run(writer, &next->runs[i], i + 1 == next->run_count))
			return fail_memory(error);
	return true;
}

bool manifest_writer_describe(struct header *header, const struct pack_set *set, struct error *error)
{
	CLEANUP(buffer_free) struct buffer note = { 0 };
	struct wire_out out = { .buffer = &note };
	uint32_t count = 0;

	for (size_t i = 0; i < set->packs.count; i++)
		count += pack_is_used(set, &set->packs.items[i]);
	wire_put_u32(&out, count);
	for (size_t i = 0; i < set->packs.count; i++) {
		const struct pack *pack = &set->packs.items[i];

		if (pack_is_used(set, pack)) {
			wire_put_string(&out, pack->name);
			wire_put_u64(&out, pack->size);
		}
	}
	if (out.failed)
		return fail_memory(error);
	header->features |= HEADER_INCREMENTAL;
	header_add_note(header, MANIFEST_PACKS_NOTE, note.data, note.size);
	return true;
}

static void encode_pack(const struct pack_set *set, const struct pack *pack, struct wire_out *out)
{
	wire_put_u64(out, (uint64_t)pack->created);
	wire_put_bytes(out, pack->table_digest, DIGEST_SIZE);
	wire_put_u32(out, pack->frame_count);
	for (uint32_t i = 0; i < pack->frame_count; i++) {
		const struct pack_frame *frame = &set->frames.items[pack->first_frame + i];

		wire_put_u32(out, frame->packed_size);
		wire_put_u32(out, frame->size);
		wire_put_u32(out, frame->chunk_count);
		wire_put_u32(out, frame->is_used);
		wire_put_bytes(out, frame->digest, DIGEST_SIZE);
	}
}

/* Encodes the used packs, and the runs' frames by the numbers that they have among those. */
static bool encode_packs(struct manifest_writer *writer, const struct pack_set *set, struct wire_out *out)
{
	uint32_t *left_out = calloc(set->packs.count + 1, sizeof(*left_out)); /* Frames, before each pack. */
	uint64_t previous = 0;

	if (!left_out)
		return false;
	for (size_t i = 0; i < set->packs.count; i++) {
		const struct pack *pack = &set->packs.items[i];

		left_out[i + 1] = left_out[i];
		if (pack_is_used(set, pack))
			encode_pack(set, pack, out);
		else
			left_out[i + 1] += pack->frame_count;
	}
	for (size_t i = 0; i < writer->run_frames.count; i++) {
		uint32_t frame = writer->run_frames.items[i];
		uint64_t number = frame - left_out[set->frames.items[frame].pack];

		put(writer, COLUMN_RUN_FRAMES, zigzag(number - previous));
		previous = number;
	}
	free(left_out);
	return true;
}

static bool encode_column(const struct wire_out *column, ZSTD_CCtx *compressor, struct buffer *packed,
			  struct wire_out *out)
{
	const struct buffer *bytes = column->buffer;

	if (column->failed || !buffer_renew(packed, ZSTD_compressBound(bytes->size)))
		return false;

	size_t size = ZSTD_compress2(compressor, packed->data, packed->capacity, bytes->data, bytes->size);

	if (ZSTD_isError(size))
		return false;
	wire_put_u64(out, size);
	wire_put_bytes(out, packed->data, size);
	return true;
}

static bool encode_columns(const struct manifest_writer *writer, struct wire_out *out)
{
	struct buffer packed = { 0 };
	ZSTD_CCtx *compressor = ZSTD_createCCtx();
	bool ok = compressor &&
		  !ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COLUMN_LEVEL)) &&
		  !ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_windowLog, COLUMN_WINDOW_LOG));

	wire_put_u32(out, COLUMN_COUNT);
	for (size_t i = 0; ok && i < COLUMN_COUNT; i++)
		ok = encode_column(&writer->columns[i], compressor, &packed, out);
	ZSTD_freeCCtx(compressor);
	buffer_free(&packed);
	return ok;
}

static bool encode(struct manifest_writer *writer, const struct pack_set *set, const struct stats *tree,
		   struct buffer *attachment)
{
	struct wire_out out = { .buffer = attachment };

	if (!encode_packs(writer, set, &out))
		return false;
	stats_encode(tree, &out);
	return encode_columns(writer, &out) && !out.failed;
}

static bool tar_text(const struct entry *entry, struct buffer *tar, struct error *error)
{
	static const uint8_t padding[TAR_BLOCK];
	struct tar_writer *writer = tar_writer_new(error);
	bool ok = writer && tar_writer_header(writer, entry, NULL, tar, error);

	tar_writer_free(writer);
	if (!ok)
		return false;
	if (!buffer_append(tar, explanation, entry->size) ||
	    !buffer_append(tar, padding, tar_padding(entry->size)))
		return fail_memory(error);
	return true;
}

static bool pack_text(const struct entry *entry, struct frame *frame, struct error *error)
{
	CLEANUP(buffer_free) struct buffer tar = { 0 };

	*frame = (struct frame){ .kind = FRAME_ENTRIES, .entries = 1, .content_bytes = entry->size };
	buffer_printf(&frame->first_name, TEXT_NAME);
	buffer_printf(&frame->last_name, TEXT_NAME);

	ZSTD_CCtx *compressor = frame_compressor(1, FRAME_USUAL, error);
	bool ok = compressor && tar_text(entry, &tar, error) &&
		  frame_pack(frame, compressor, &tar, NULL, error);

	ZSTD_freeCCtx(compressor);
	return ok;
}

static bool write_text(struct writer *archive, struct stats *stats, struct error *error)
{
	const struct entry entry = {
		.name = TEXT_NAME, .kind = ENTRY_FILE, .mode = 0644, .size = sizeof(explanation) - 1
	};
	struct frame frame;

	if (!stats_add(stats, TEXT_NAME, &entry))
		return fail_memory(error);
	stats_finish(stats);

	bool ok = pack_text(&entry, &frame, error) && writer_frame(archive, &frame, error);

	frame_free(&frame);
	return ok;
}

bool manifest_writer_write(struct manifest_writer *writer, const struct pack_set *set,
			   const struct stats *tree, struct writer *archive, struct stats *text,
			   struct error *error)
{
	CLEANUP(buffer_free) struct buffer attachment = { 0 };

	if (!write_text(archive, text, error))
		return false;
	if (!encode(writer, set, tree, &attachment))
		return fail_memory(error);
	return writer_attach(archive, MANIFEST_TAG, attachment.data, attachment.size, error);
}
