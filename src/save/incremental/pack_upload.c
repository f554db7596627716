#include "save/incremental/pack_upload.h"

#include <openssl/rand.h>
#include <string.h>

#include "cachepipe/base/clock.h"

/* After a pack that was full, the next is given room for this many times as much. */
#define GROWTH 4

static bool begin_pack(struct pack_upload *packs, struct error *error)
{
	struct saving *saving = packs->saving;
	uint8_t random[PACK_NAME_LENGTH / 2];

	if (RAND_bytes(random, sizeof(random)) != 1)
		return fail(error, ERROR_FAILED, "cannot name a pack: OpenSSL has no random numbers");
	packs->pack = (struct pack){ .created = clock_wall() / SECOND,
				     .first_frame = (uint32_t)packs->set.frames.count };
	digest_hex(random, sizeof(random), packs->pack.name);
	packs->table.size = 0;

	/* Nobody else has that name, so the store need not be asked to refuse a second writer. */
	packs->upload = upload_open(store_packs(saving->job->agent->store), packs->pack.name, true,
				    packs->size_bound, &saving->budget.transfer, packs->cancel, error);
	ledger_tap(&saving->report->ledger, STAGE_NETWORK);
	return packs->upload != NULL;
}

static bool append(struct pack_upload *packs, const struct buffer *bytes, struct error *error)
{
	packs->pack.size += bytes->size;
	packs->saving->job->progress->archive_bytes += bytes->size;
	return upload_write(packs->upload, bytes->data, bytes->size, &packs->saving->report->ledger, error);
}

bool pack_upload_finish(struct pack_upload *packs, struct error *error)
{
	struct pack *pack = &packs->pack;

	if (!packs->upload)
		return true;
	pack->table_offset = pack->size;
	if (!array_grow(&packs->set.packs))
		return fail_memory(error);
	if (!digest_of(packs->table.data, packs->table.size, pack->table_digest, error))
		return false;
	if (!append(packs, &packs->table, error) || !saving_reserve_key(packs->saving, pack->size, error))
		return false;

	enum store_result result = upload_commit(packs->upload, &packs->saving->report->ledger, error);

	if (result == STORE_EXISTS)
		return fail(error, ERROR_REUPLOAD, "another writer has taken the name of the pack %s",
			    pack->name);
	if (result != STORE_OK)
		return false;
	upload_close(packs->upload);
	packs->upload = NULL;
	packs->set.packs.items[packs->set.packs.count++] = *pack;
	return true;
}

static bool make_room(struct pack_upload *packs, uint64_t size, struct error *error)
{
	if (packs->upload && packs->pack.size + packs->table.size + size > upload_capacity(packs->upload)) {
		packs->size_bound = upload_capacity(packs->upload) * GROWTH;
		if (!pack_upload_finish(packs, error))
			return false;
	}
	return packs->upload || begin_pack(packs, error);
}

bool pack_upload_add(struct pack_upload *packs, const struct frame *frame, uint32_t chunk_count,
		     const struct buffer *rows, struct error *error)
{
	struct pack_set *set = &packs->set;

	if (!make_room(packs, frame->packed_size + rows->size, error))
		return false;
	if (!array_grow(&set->frames) || !buffer_append(&packs->table, rows->data, rows->size))
		return fail_memory(error);

	struct pack_frame *added = &set->frames.items[set->frames.count++];

	*added = (struct pack_frame){ .pack = (uint32_t)set->packs.count,
				      .offset = packs->pack.size,
				      .packed_size = frame->packed_size,
				      .size = frame->tar_size,
				      .chunk_count = chunk_count };
	memcpy(added->digest, frame->digest, DIGEST_SIZE);
	packs->pack.frame_count++;
	if (!append(packs, &frame->packed, error))
		return false;
	effort_review(&packs->saving->effort, frame, packs->upload, &packs->saving->report->ledger);
	return true;
}

void pack_upload_close(struct pack_upload *packs)
{
	upload_close(packs->upload);
	pack_set_free(&packs->set);
	buffer_free(&packs->table);
}
