/* Making a plain archive of an incremental cache, whose entries and data come in the order of its packs. */
#pragma once

#include "cachepipe/fs/write/write.h"
#include "restore/export/spool.h"

/* An entry, or a stretch of a file's data. */
struct scrap {
	struct entry entry; /* Owns its strings. Of a stretch, only the name. */
	bool is_entry;
	struct extent extent; /* Where a stretch belongs in its file, */
	uint64_t spooled_at;  /* and where it lies in the spool. */
};

/* Starts zeroed. */
struct scraps {
	struct scrap *items;
	size_t count, capacity;
};

/* Notes a parcel, and puts its data in the spool. One thread at a time. */
bool rebuild_add(struct scraps *scraps, struct spool *spool, const struct parcel *parcel,
		 struct error *error);

/* Writes the archive. The spool starts with the manifest's own object, for the sake of its attachments. */
bool rebuild_write(struct scraps *scraps, struct spool *spool, const struct reading *reading,
		   struct stream_out out, struct error *error);

void rebuild_free(struct scraps *scraps);
