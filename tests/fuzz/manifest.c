/*
 * A manifest's list of packs, its entries, and a pack's table and frames. Random bytes seldom survive zstd,
 * so the columns are given plain, and compressed here.
 *
 * An input is parts with "|" between them: the note, the packs, the table, a frame, and each column. Before
 * them stand six bytes, the counts of the statistics.
 */
#include "cachepipe/archive/incremental/manifest.h"

#include "archive/incremental/columns.h"
#include "cachepipe/base/name.h"
#include "fuzz.h"

static struct error error;

static struct buffer next_part(struct wire_in *in)
{
	const uint8_t *end = memchr(in->at, '|', in->left);
	const struct buffer part = { .data = (uint8_t *)in->at,
				     .size = end ? (size_t)(end - in->at) : in->left };

	wire_get_span(in, part.size + (end != NULL));
	return part;
}

static void put_column(struct wire_out *out, struct buffer plain)
{
	static ZSTD_CCtx *compressor;
	static uint8_t packed[16 * KIB];

	compressor = compressor ? compressor : ZSTD_createCCtx();

	size_t size = ZSTD_compressCCtx(compressor, packed, sizeof(packed), plain.data, plain.size, 1);

	require(!ZSTD_isError(size));
	wire_put_u64(out, size);
	wire_put_bytes(out, packed, size);
}

/* A restore copies from these places without another look. */
static void check_entry(const struct manifest *manifest, const struct manifest_entry *next)
{
	uint64_t data_size = next->map ? 0 : next->entry.size, end = 0;

	require(name_is_valid(next->entry.name) && header_path_of(manifest->header, next->entry.name));
	require(next->entry.kind != ENTRY_HARDLINK || next->link_number < next->number);
	for (size_t i = 0; next->map && i < next->map->count; i++) {
		const struct extent *extent = &next->map->items[i];

		require(extent->offset >= end && extent->size <= next->entry.size - extent->offset);
		end = extent->offset + extent->size;
		data_size += extent->size;
	}
	for (const struct run *run = next->runs; next->run_count > 0 && run < next->runs + next->run_count;
	     run++) {
		require(run->frame < manifest->set.frames.count &&
			manifest->set.frames.items[run->frame].is_used);
		require(run->size > 0 &&
			(uint64_t)run->offset + run->size <= manifest->set.frames.items[run->frame].size);
		data_size -= run->size;
	}
	require(data_size == 0);
}

static void read_entries(const struct manifest *manifest)
{
	struct manifest_cursor *cursor = manifest_cursor_new(manifest, &error);
	struct manifest_entry next;

	while (cursor && explained(manifest_next(cursor, &next, &error)) && next.entry.name)
		check_entry(manifest, &next);
	manifest_cursor_free(cursor);
}

static void read_pack(const struct pack_set *set, struct buffer table, struct buffer frame)
{
	static ZSTD_DCtx *decompressor;
	struct chunks chunks = { 0 };
	struct buffer data = { 0 };

	if (explained(pack_decode_table(set, 0, &table, &chunks, &error))) {
		for (const struct chunk *chunk = chunks.items; chunk < chunks.items + chunks.count; chunk++) {
			const struct run run = { chunk->frame, chunk->offset, chunk->size };
			size_t count;

			require((uint64_t)run.offset + run.size <= set->frames.items[run.frame].size);
			require(pack_chunks_of(&chunks, &run, &count) == chunk && count == 1);
		}
	}
	decompressor = decompressor ? decompressor : ZSTD_createDCtx();
	if (frame.size >= set->frames.items[0].packed_size &&
	    explained(pack_unpack_frame(set, 0, frame.data, decompressor, &data, &error)))
		require(data.size == set->frames.items[0].size);
	free(chunks.items);
	buffer_free(&data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 6)
		return 0;

	const struct stats stats = { .entries = data[0],
				     .files = data[1],
				     .directories = data[2],
				     .symlinks = data[3],
				     .hardlinks = data[4],
				     .content_bytes = data[5] == UINT8_MAX ? UINT64_MAX : data[5] };
	struct wire_in in = { .at = data + 6, .left = size - 6 };
	struct buffer note = next_part(&in), packs = next_part(&in), table = next_part(&in),
		      frame = next_part(&in);
	struct header header = { .features = HEADER_INCREMENTAL, .frame_size = MIB };
	struct manifest manifest = { .header = &header };
	struct wire_out out = { .buffer = &manifest.attachment };

	header_add_path(&header, "a", ENTRY_DIRECTORY);
	header_add_path(&header, "b", ENTRY_FILE);
	header_add_note(&header, MANIFEST_PACKS_NOTE, note.data, note.size);
	wire_put_bytes(&out, packs.data, packs.size);
	stats_encode(&stats, &out);
	wire_put_u32(&out, COLUMN_COUNT);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		put_column(&out, next_part(&in));
	if (explained(manifest_decode(&manifest, &error))) {
		read_entries(&manifest);
		if (manifest.set.packs.count > 0)
			read_pack(&manifest.set, table, frame);
	}
	manifest_free(&manifest);
	header_free(&header);
	return 0;
}
