/*
 * Reads the entries of a frame: a tar in memory, with whole files and no end marker. It gives what a
 * tar_reader would, but starts one only for the entries that are not plain (plain.h).
 */
#pragma once

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/name.h"

/* Set `tar`, and zero the rest. */
struct tar_scan {
	const struct buffer *tar;
	size_t offset;             /* Of the next entry. */
	struct tar_reader *reader; /* While the entries are not plain. */
	size_t reader_start;
	char name[NAME_LIMIT + 2];
};

/*
 * The next entry, which holds until the next call; at the end its name is NULL. `data` is all of a file's
 * bytes, or NULL if it has none or they are not all there in one piece.
 */
bool tar_scan_next(struct tar_scan *scan, struct entry *entry, const uint8_t **data, struct error *error);

/* After the last entry: whether it was an end marker that ended them. */
bool tar_scan_saw_end_marker(const struct tar_scan *scan);

void tar_scan_close(struct tar_scan *scan);
