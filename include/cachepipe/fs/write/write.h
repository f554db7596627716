/*
 * Writing entries into a stage directory, from any number of threads and in any order. No symlink is ever
 * followed and no file is written but one made here, so whatever an archive says, nothing outside the stage
 * directory is touched.
 */
#pragma once

#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/write/stage_dir.h"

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
};

/* `cursor` is the calling thread's own. */
bool write_parcel(struct stage_dir *stage_dir, struct cursor *cursor, const struct parcel *parcel,
		  struct error *error);
