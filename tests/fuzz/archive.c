/* Our framing and index, read forward and from the footer; the tar inside; and other tools' archives. */
#include "cachepipe/archive/decoder.h"
#include "cachepipe/archive/reader.h"
#include "cachepipe/archive/tar/scan.h"
#include "cachepipe/base/name.h"
#include "fuzz.h"

/* Small inputs can unpack to gigabytes, which would only be slow. */
#define MOST_UNPACKED (4 * MIB)

static struct error error;

static bool read_memory(void *context, void *data, size_t size, size_t *got, struct error *failure)
{
	struct wire_in *in = context;

	(void)failure;
	*got = size < in->left ? size : in->left;
	memcpy(data, in->at, *got);
	in->at += *got;
	in->left -= *got;
	return true;
}

static void read_tar(struct tar_reader *reader)
{
	struct entry entry;
	struct extent extent;
	const void *data;

	while (reader && explained(tar_reader_next(reader, &entry, &error)) && entry.name) {
		require(name_is_valid(entry.name) && entry.mode <= 0777);
		require(entry.kind != ENTRY_HARDLINK || name_is_valid(entry.link));

		bool ok;

		do
			ok = explained(tar_reader_data(reader, &data, &extent, &error));
		while (ok && extent.size > 0);
		if (!ok)
			break;
	}
	tar_reader_free(reader);
}

static void scan_tar(const struct buffer *tar)
{
	struct tar_scan scan = { .tar = tar };
	struct entry entry;
	const uint8_t *data;

	while (explained(tar_scan_next(&scan, &entry, &data, &error)) && entry.name) {
		require(name_is_valid(entry.name));
		require(!data || (data >= tar->data && entry.size <= (size_t)(tar->data + tar->size - data)));
	}
	tar_scan_close(&scan);
}

static void unpack(const struct frame *frame)
{
	static ZSTD_DCtx *decompressor;
	const struct frame_piece *piece = &frame->piece;
	struct buffer tar = { 0 };

	/* Workers write a piece straight from the frame to these places. */
	for (size_t i = 0; i < piece->extents.count; i++) {
		const struct extent *extent = &piece->extents.items[i];

		require(extent->offset <= piece->file_size &&
			extent->size <= piece->file_size - extent->offset);
	}
	require(piece->extents.count == 0 || piece->data_start + frame_piece_size(frame) <= frame->tar_size);
	if (!decompressor)
		decompressor = ZSTD_createDCtx();
	if (frame->tar_size <= MOST_UNPACKED && explained(frame_unpack(frame, decompressor, &tar, &error))) {
		require(tar.size == frame->tar_size);
		read_tar(tar_reader_of(&tar, &error));
		scan_tar(&tar);
	}
	buffer_free(&tar);
}

static void read_forward(struct reader *reader)
{
	struct frame frame = { 0 };
	struct index index = { 0 };
	bool ok;

	while ((ok = explained(reader_next(reader, &frame, &error))) && frame.kind != FRAME_END)
		unpack(&frame);
	if (ok)
		explained(reader_end(reader, &index, &error));
	index_free(&index);
	frame_free(&frame);
}

static void read_indexed_frames(const uint8_t *data, size_t size, uint32_t frame_size,
				const struct index *index)
{
	struct wire_in in;
	struct reader reader = { .in = { read_memory, &in }, .frame_size = frame_size };
	struct frame frame = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i + 1 < index->records.count; i++) {
		const struct index_record *record = &index->records.items[i];

		require(record->offset <= size && record->size <= size - record->offset);
		in = (struct wire_in){ .at = data + record->offset, .left = record->size };
		ok = explained(reader_indexed(&reader, record, &frame, &error));
	}
	if (ok)
		explained(reader_indexed_end(&reader, &error));
	frame_free(&frame);
	reader_free(&reader);
}

static void read_by_index(const uint8_t *data, size_t size, const struct reader *start)
{
	struct buffer section = { 0 };
	struct index index = { 0 };
	struct index_footer footer;

	if (size >= INDEX_FOOTER_SIZE &&
	    buffer_append(&section, data + size - INDEX_FOOTER_SIZE, INDEX_FOOTER_SIZE) &&
	    explained(index_footer_decode(&section, &footer, &error)) && footer.index_offset <= size &&
	    footer.index_size <= size - footer.index_offset &&
	    buffer_append(&index.section, data + footer.index_offset, footer.index_size) &&
	    explained(index_decode(&index, &footer, start->header_checksum, &error)))
		read_indexed_frames(data, size, start->frame_size, &index);
	index_free(&index);
	buffer_free(&section);
}

static void read_ours(struct stream_in in, const uint8_t *data, size_t size)
{
	struct reader reader = { .in = in };
	struct header header = { 0 };

	if (explained(reader_header(&reader, &header, &error))) {
		for (size_t i = 0; i < header.paths.count; i++) {
			require(name_is_valid(header.paths.items[i].name));
			require(header_path_of(&header, header.paths.items[i].name) ==
				&header.paths.items[i]);
		}
		read_by_index(data, size, &reader);
		read_forward(&reader);
	}
	header_free(&header);
	reader_free(&reader);
}

static void read_foreign(struct stream_in in, const uint8_t *data, size_t size)
{
	struct decoder *decoder = decoder_new(data, size, in, &error);
	struct buffer tar = { 0 };
	const void *chunk;
	size_t got;

	while (decoder && tar.size < MOST_UNPACKED &&
	       explained(decoder_read(decoder, &chunk, &got, &error)) && got > 0)
		require(buffer_append(&tar, chunk, got));
	if (tar.size > 0)
		read_tar(tar_reader_of(&tar, &error));
	scan_tar(&tar);
	buffer_free(&tar);
	decoder_free(decoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire_in in = { .at = data, .left = size };

	(header_starts(data, size) ? read_ours : read_foreign)((struct stream_in){ read_memory, &in }, data,
							       size);
	return 0;
}
