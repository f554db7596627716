#include "cachepipe/archive/incremental/manifest.h"

#include <string.h>

#include "archive/incremental/columns.h"

#define PACK_NOTE_ITEM_SIZE (PACK_NAME_LENGTH + 1 + 8)
#define FRAME_ITEM_SIZE (16 + DIGEST_SIZE)

/* A chunk's size takes from one to four bytes of a table. */
#define TABLE_ITEM_LEAST (DIGEST_SIZE + 1)
#define TABLE_ITEM_MOST (DIGEST_SIZE + 4)

/* The name becomes part of a path or a URL. */
static bool is_pack_name(const char *name)
{
	return strlen(name) == PACK_NAME_LENGTH && strspn(name, "0123456789abcdef") == PACK_NAME_LENGTH;
}

bool manifest_packs_of(const struct header *header, struct pack_set *set, struct error *error)
{
	const struct buffer *note = header_note(header, MANIFEST_PACKS_NOTE);

	if (!(header->features & HEADER_INCREMENTAL))
		return true;
	if (!note)
		return fail_damaged(error, "its header does not list its packs");

	struct wire_in in = { .at = note->data, .left = note->size };
	size_t count = wire_get_count(&in, PACK_NOTE_ITEM_SIZE);

	if (count > PACK_LIMIT)
		return fail_damaged(error, "it names more than %d packs", PACK_LIMIT);
	for (; count > 0; count--) {
		const char *name = wire_get_string(&in);
		struct pack pack = { .size = wire_get_u64(&in) };

		if (!is_pack_name(name) || pack.size > INT64_MAX / PACK_LIMIT)
			return fail_damaged(error, "the list of its packs is malformed");
		if (!array_grow(&set->packs))
			return fail_memory(error);
		memcpy(pack.name, name, sizeof(pack.name));
		set->packs.items[set->packs.count++] = pack;
	}
	return wire_check(&in, "the list of its packs", error);
}

static struct pack_frame decode_frame(struct wire_in *in, uint32_t frame_size)
{
	struct pack_frame frame = { 0 };

	frame.packed_size = wire_get_u32(in);
	frame.size = wire_get_u32(in);
	frame.chunk_count = wire_get_u32(in);
	frame.is_used = wire_get_u32(in) & 1;
	wire_get_bytes(in, frame.digest, DIGEST_SIZE);

	bool sizes_fit = frame.size <= frame_size && frame.packed_size > 0 &&
			 frame.packed_size <= (size_t)frame.size + frame.size / 128 + KIB;

	if (!sizes_fit || frame.chunk_count == 0 || frame.chunk_count > frame.size)
		in->malformed = true;
	return frame;
}

static void decode_pack(struct wire_in *in, struct pack_set *set, uint32_t number, uint32_t frame_size)
{
	struct pack *pack = &set->packs.items[number];
	uint64_t chunks = 0;

	pack->created = (int64_t)wire_get_u64(in);
	wire_get_bytes(in, pack->table_digest, DIGEST_SIZE);
	pack->first_frame = (uint32_t)set->frames.count;
	pack->frame_count = (uint32_t)wire_get_count(in, FRAME_ITEM_SIZE);
	for (uint32_t i = 0; i < pack->frame_count; i++) {
		struct pack_frame frame = decode_frame(in, frame_size);

		if (!array_grow(&set->frames)) {
			in->out_of_memory = true;
			return;
		}
		frame.pack = number;
		frame.offset = pack->table_offset;
		set->frames.items[set->frames.count++] = frame;
		pack->table_offset += frame.packed_size;
		chunks += frame.chunk_count;
	}

	bool table_fits = pack->size >= pack->table_offset + chunks * TABLE_ITEM_LEAST &&
			  pack->size <= pack->table_offset + chunks * TABLE_ITEM_MOST;

	if (pack->frame_count == 0 || !table_fits)
		in->malformed = true;
}

bool manifest_decode(struct manifest *manifest, struct error *error)
{
	struct wire_in in = { .at = manifest->attachment.data, .left = manifest->attachment.size };

	if (!manifest_packs_of(manifest->header, &manifest->set, error))
		return false;
	for (uint32_t i = 0; i < manifest->set.packs.count; i++)
		decode_pack(&in, &manifest->set, i, manifest->header->frame_size);
	stats_decode(&in, &manifest->stats);
	manifest->columns_offset = manifest->attachment.size - in.left;
	return wire_check(&in, "the manifest", error);
}

/* The text means nothing to us, but damage to it is damage. */
static bool pass_text(struct reader *reader, struct error *error)
{
	struct frame frame = { 0 };
	struct buffer tar = { 0 };
	ZSTD_DCtx *decompressor = ZSTD_createDCtx();
	bool ok = decompressor || fail_memory(error);

	while (ok && frame.kind != FRAME_END)
		ok = reader_next(reader, &frame, error) && frame_unpack(&frame, decompressor, &tar, error);
	ZSTD_freeDCtx(decompressor);
	buffer_free(&tar);
	frame_free(&frame);
	return ok;
}

bool manifest_read(struct reader *reader, const struct header *header, struct index *index,
		   struct manifest *manifest, struct error *error)
{
	manifest->header = header;
	if (!pass_text(reader, error) || !reader_end(reader, index, error))
		return false;
	for (size_t i = 0; i < reader->attachment_count; i++) {
		struct attachment *attachment = &reader->attachments[i];

		if (strcmp(attachment->tag, MANIFEST_TAG) == 0 && attachment_is_present(attachment)) {
			manifest->attachment = attachment->data;
			attachment->data = (struct buffer){ 0 };
			return manifest_decode(manifest, error);
		}
	}
	return fail_damaged(error, "its list of entries is missing");
}

uint64_t manifest_fetch_size(const struct manifest *manifest)
{
	const struct pack_set *set = &manifest->set;
	uint64_t size = 0;

	for (size_t i = 0; i < set->frames.count; i++)
		if (set->frames.items[i].is_used)
			size += set->frames.items[i].packed_size;
	return size;
}

void manifest_free(struct manifest *manifest)
{
	pack_set_free(&manifest->set);
	stats_free(&manifest->stats);
	buffer_free(&manifest->attachment);
	*manifest = (struct manifest){ 0 };
}
