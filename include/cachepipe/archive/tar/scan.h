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
	size_t offset;             /* Where the next entry starts. */
	struct tar_reader *reader; /* It is open while the entries are not plain. */
	size_t reader_start;
	char name[NAME_LIMIT + 2];
};

/*
 * Reads the next entry, which stays valid until the next call. After the last entry its name is NULL. `data`
 * is all of a file's bytes, or NULL if it has none or they are not all there in one piece.
 */
bool tar_scan_next(struct tar_scan *scan, struct entry *entry, const uint8_t **data, struct error *error);

/* Whether an end marker ended the entries. Ask after the last entry. */
bool tar_scan_saw_end_marker(const struct tar_scan *scan);

void tar_scan_close(struct tar_scan *scan);
