/*
 * Writing entries into a stage directory, from any number of threads and in any order. No symlink is ever
 * followed and no file is written but one made here, so whatever an archive says, nothing outside the stage
 * directory is touched.
 */
#pragma once

#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/write/stage_dir.h"

/* A parcel is what a worker has in hand: an entry, or a piece of a file that is too large for one frame. */
enum parcel_kind {
	PARCEL_WHOLE,       /* An entry, with all its data if it is a file. */
	PARCEL_FIRST_PIECE, /* A file, with some of its data. */
	PARCEL_NEXT_PIECE,  /* More data; of the entry only the name counts. */
};

struct parcel {
	enum parcel_kind kind;
	struct entry entry;
	const uint8_t *data;
	const struct extent *extents; /* Where the data of a piece belongs. */
	size_t extent_count;
	struct stat *written; /* If not NULL, gets the status of a whole file that is fit for a stamp. */
};

/* `cursor` is the calling thread's own. */
bool write_parcel(struct stage_dir *stage_dir, struct cursor *cursor, const struct parcel *parcel,
		  struct error *error);

/* Writes a file with the bytes and the holes of the open file `source`. */
bool write_copy(struct stage_dir *stage_dir, struct cursor *cursor, const struct entry *entry, int source,
		struct error *error);
