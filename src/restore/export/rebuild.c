#include "restore/export/rebuild.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/archive/writer.h"
#include "cachepipe/base/number.h"

#define FRAME_SIZE JOB_DEFAULT_FRAME_SIZE

/* A larger file, like one with holes, goes in pieces that are frames of their own. */
#define WHOLE_FILE_LIMIT MIB

struct rebuilder {
	const struct reading *reading;
	struct spool *spool;
	struct writer writer;
	struct tar_writer *tar_writer;
	ZSTD_CCtx *compressor;
	struct stats stats;

	/* The frame that is being filled. */
	struct frame frame;
	struct buffer tar;
};

/* An entry with its stretches, which are in order. */
struct whole {
	const struct entry *entry;
	const struct scrap *stretches;
	size_t count;
};

static bool add_scrap(struct scraps *scraps, struct scrap scrap, struct error *error)
{
	const char *link = scrap.entry.link;
	char *name =
		array_grow(scraps) ? text_printf("%s%c%s", scrap.entry.name, '\0', link ? link : "") : NULL;

	if (!name)
		return fail_memory(error);
	scrap.entry.name = name;
	scrap.entry.link = link ? name + strlen(name) + 1 : NULL;
	scraps->items[scraps->count++] = scrap;
	return true;
}

bool rebuild_add(struct scraps *scraps, struct spool *spool, const struct parcel *parcel, struct error *error)
{
	const struct extent all = { .size = parcel->entry.size };
	const struct extent *extents = parcel->kind == PARCEL_WHOLE ? &all : parcel->extents;
	size_t count = parcel->kind == PARCEL_WHOLE ? all.size > 0 : parcel->extent_count;
	const uint8_t *data = parcel->data;

	if (parcel->kind != PARCEL_NEXT_PIECE &&
	    !add_scrap(scraps, (struct scrap){ .entry = parcel->entry, .is_entry = true }, error))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct scrap stretch = { .entry.name = parcel->entry.name,
					       .extent = extents[i],
					       .spooled_at = spool_size(spool) };

		if (!add_scrap(scraps, stretch, error) || !spool_add(spool, data, extents[i].size, error))
			return false;
		data += extents[i].size;
	}
	return true;
}

void rebuild_free(struct scraps *scraps)
{
	for (size_t i = 0; i < scraps->count; i++)
		free((char *)scraps->items[i].entry.name);
	free(scraps->items);
	*scraps = (struct scraps){ 0 };
}

static int compare_scraps(const void *left, const void *right)
{
	const struct scrap *a = left, *b = right;
	int order = name_compare(a->entry.name, b->entry.name);

	if (order != 0 || a->is_entry != b->is_entry)
		return order != 0 ? order : b->is_entry - a->is_entry;
	return (a->extent.offset > b->extent.offset) - (a->extent.offset < b->extent.offset);
}

static bool set_name(struct buffer *buffer, const char *name)
{
	buffer->size = 0;
	return buffer_append(buffer, name, strlen(name));
}

/* Makes `name` the last in the frame, and the first too if the frame is empty. */
static bool name_frame(struct rebuilder *rebuilder, const char *name, struct error *error)
{
	if (rebuilder->tar.size == 0 && !set_name(&rebuilder->frame.first_name, name))
		return fail_memory(error);
	return set_name(&rebuilder->frame.last_name, name) || fail_memory(error);
}

static bool flush(struct rebuilder *rebuilder, struct error *error)
{
	struct frame *frame = &rebuilder->frame;

	if (rebuilder->tar.size == 0)
		return true;
	if (!cancel_check(&rebuilder->reading->cancel, error))
		return false;
	if (!frame_pack(frame, rebuilder->compressor, &rebuilder->tar, NULL, error) ||
	    !writer_frame(&rebuilder->writer, frame, error))
		return false;
	rebuilder->tar.size = 0;
	frame->entries = 0;
	frame->content_bytes = 0;
	return true;
}

static bool add_header(struct rebuilder *rebuilder, enum frame_kind kind, const struct entry *entry,
		       const struct extents *map, struct error *error)
{
	rebuilder->frame.kind = kind;
	rebuilder->frame.entries++;
	rebuilder->frame.content_bytes += entry->size;
	return name_frame(rebuilder, entry->name, error) &&
	       tar_writer_header(rebuilder->tar_writer, entry, map, &rebuilder->tar, error);
}

static bool add_padding(struct rebuilder *rebuilder, uint64_t data_size, struct error *error)
{
	static const uint8_t zeros[TAR_BLOCK];

	return buffer_append(&rebuilder->tar, zeros, tar_padding(data_size)) || fail_memory(error);
}

static bool write_small(struct rebuilder *rebuilder, const struct whole *whole, struct error *error)
{
	if (rebuilder->tar.size + whole->entry->size > FRAME_SIZE && !flush(rebuilder, error))
		return false;
	if (!add_header(rebuilder, FRAME_ENTRIES, whole->entry, NULL, error))
		return false;
	for (size_t i = 0; i < whole->count; i++) {
		const struct scrap *stretch = &whole->stretches[i];

		if (!spool_read(rebuilder->spool, stretch->spooled_at, stretch->extent.size, &rebuilder->tar,
				error))
			return false;
	}
	return add_padding(rebuilder, whole->entry->size, error);
}

/* Appends an extent, or lengthens the last if this one continues it. */
static bool add_extent(struct extents *extents, struct extent extent, struct error *error)
{
	struct extent *last = extents->count > 0 ? &extents->items[extents->count - 1] : NULL;

	if (last && last->offset + last->size == extent.offset) {
		last->size += extent.size;
		return true;
	}
	if (!array_grow(extents))
		return fail_memory(error);
	extents->items[extents->count++] = extent;
	return true;
}

static bool begin_next_piece(struct rebuilder *rebuilder, struct error *error)
{
	struct frame_piece *piece = &rebuilder->frame.piece;

	if (!flush(rebuilder, error))
		return false;
	piece->data_before += frame_piece_size(&rebuilder->frame);
	piece->data_start = 0;
	piece->extents.count = 0;
	rebuilder->frame.kind = FRAME_NEXT_PIECE;
	return true;
}

static bool add_to_pieces(struct rebuilder *rebuilder, const struct scrap *stretch, struct error *error)
{
	struct buffer *tar = &rebuilder->tar;

	for (uint64_t done = 0; done < stretch->extent.size;) {
		if (tar->size >= FRAME_SIZE && !begin_next_piece(rebuilder, error))
			return false;

		const struct extent part = { stretch->extent.offset + done,
					     least(stretch->extent.size - done, FRAME_SIZE - tar->size) };

		if (!add_extent(&rebuilder->frame.piece.extents, part, error) ||
		    !spool_read(rebuilder->spool, stretch->spooled_at + done, part.size, tar, error))
			return false;
		done += part.size;
	}
	return true;
}

static bool write_pieces(struct rebuilder *rebuilder, const struct whole *whole, const struct extents *map,
			 uint64_t data_size, struct error *error)
{
	struct frame_piece *piece = &rebuilder->frame.piece;
	const struct entry *entry = whole->entry;

	if (!flush(rebuilder, error))
		return false;
	if (!add_header(rebuilder, FRAME_FIRST_PIECE, entry, data_size < entry->size ? map : NULL, error))
		return false;
	piece->file_size = entry->size;
	piece->data_total = data_size;
	piece->data_before = 0;
	piece->data_start = (uint32_t)rebuilder->tar.size;
	piece->extents.count = 0;
	for (size_t i = 0; i < whole->count; i++)
		if (!add_to_pieces(rebuilder, &whole->stretches[i], error))
			return false;
	return add_padding(rebuilder, data_size, error) && flush(rebuilder, error);
}

static bool write_entry(struct rebuilder *rebuilder, const struct whole *whole, struct error *error)
{
	const struct entry *entry = whole->entry;
	struct extents map = { 0 };
	uint64_t data_size = 0;
	bool ok = true;

	if (!stats_add(&rebuilder->stats, header_path_of(&rebuilder->reading->header, entry->name)->name,
		       entry))
		return fail_memory(error);
	for (size_t i = 0; i < whole->count; i++)
		data_size += whole->stretches[i].extent.size;
	if (data_size == entry->size && data_size <= WHOLE_FILE_LIMIT)
		return write_small(rebuilder, whole, error);
	for (size_t i = 0; ok && i < whole->count; i++)
		ok = add_extent(&map, whole->stretches[i].extent, error);
	ok = ok && write_pieces(rebuilder, whole, &map, data_size, error);
	free(map.items);
	return ok;
}

static bool write_entries(struct rebuilder *rebuilder, struct scraps *scraps, struct error *error)
{
	if (scraps->count > 1)
		qsort(scraps->items, scraps->count, sizeof(*scraps->items), compare_scraps);
	for (size_t i = 0; i < scraps->count;) {
		struct whole whole = { .entry = &scraps->items[i].entry, .stretches = &scraps->items[i + 1] };

		for (i++; i < scraps->count && !scraps->items[i].is_entry; i++)
			whole.count++;
		if (!write_entry(rebuilder, &whole, error))
			return false;
	}
	return flush(rebuilder, error);
}

/* The signature was over the manifest, so its claim goes with the list of packs. */
static bool write_header(struct rebuilder *rebuilder, struct error *error)
{
	struct header header = rebuilder->reading->header;
	const struct header_note *notes = header.notes.items;
	size_t count = header.notes.count;

	header.features &= ~(unsigned)HEADER_INCREMENTAL;
	header.frame_size = FRAME_SIZE;
	header.notes.count = 0;
	header.notes.items = calloc(count + 1, sizeof(*notes));
	if (!header.notes.items)
		return fail_memory(error);
	for (size_t i = 0; i < count; i++)
		if (strcmp(notes[i].name, MANIFEST_PACKS_NOTE) != 0 &&
		    strcmp(notes[i].name, SIGNATURE_NOTE) != 0)
			header.notes.items[header.notes.count++] = notes[i];

	bool ok = writer_header(&rebuilder->writer, &header, error);

	free(header.notes.items);
	return ok;
}

static bool copy_attachment(struct rebuilder *rebuilder, const struct attachment_record *record,
			    struct error *error)
{
	struct buffer section = { 0 };
	struct wire_in body;
	bool ok = spool_read(rebuilder->spool, record->offset, (size_t)record->size, &section, error) &&
		  section_open(&section, SECTION_OPTIONAL, &body, error);

	if (ok && memcmp(section_checksum(&section), record->checksum, DIGEST_SIZE) != 0)
		ok = fail_damaged(error, "an attachment is not the one that its index lists");
	ok = ok && writer_attach(&rebuilder->writer, record->tag, body.at, body.left, error);
	buffer_free(&section);
	return ok;
}

static bool write_archive(struct rebuilder *rebuilder, struct scraps *scraps, struct error *error)
{
	const struct attachment_records *attachments = &rebuilder->reading->index.attachments;

	if (!write_header(rebuilder, error) || !write_entries(rebuilder, scraps, error))
		return false;
	for (size_t i = 0; i < attachments->count; i++) {
		const struct attachment_record *record = &attachments->items[i];
		bool is_manifest = memcmp(record->tag, MANIFEST_TAG, SECTION_TAG_SIZE) == 0;

		if (!is_manifest && !copy_attachment(rebuilder, record, error))
			return false;
	}
	if (!stats_finish(&rebuilder->stats))
		return fail_memory(error);
	return writer_end(&rebuilder->writer, &rebuilder->stats, error);
}

bool rebuild_write(struct scraps *scraps, struct spool *spool, const struct reading *reading,
		   struct stream_out out, struct error *error)
{
	struct rebuilder rebuilder = { .reading = reading, .spool = spool, .writer.out = out };

	rebuilder.tar_writer = tar_writer_new(error);
	if (rebuilder.tar_writer)
		rebuilder.compressor = frame_compressor(reading->job->level, false, error);

	bool ok = rebuilder.compressor && write_archive(&rebuilder, scraps, error);

	buffer_free(&rebuilder.tar);
	frame_free(&rebuilder.frame);
	stats_free(&rebuilder.stats);
	ZSTD_freeCCtx(rebuilder.compressor);
	tar_writer_free(rebuilder.tar_writer);
	writer_free(&rebuilder.writer);
	return ok;
}
