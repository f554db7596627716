/* Streams frames into a new pack; or into several, where one upload cannot hold them all. */
#pragma once

#include "cachepipe/archive/incremental/pack.h"
#include "save/saving.h"

/* Set the first two, and zero the rest. No pack is begun until there is a frame for it. */
struct pack_upload {
	struct saving *saving;
	struct cancel *cancel;

	struct pack_set set; /* What has been stored, */

	struct pack pack; /* and what is under way. */
	struct upload *upload;
	struct buffer table;
	uint64_t size_bound;
};

/* Adds a packed frame of that many chunks, with their rows of the table. */
bool pack_upload_add(struct pack_upload *packs, const struct frame *frame, uint32_t chunk_count,
		     const struct buffer *rows, struct error *error);

/* Commits the pack that is under way, if there is one. */
bool pack_upload_finish(struct pack_upload *packs, struct error *error);

void pack_upload_close(struct pack_upload *packs);
