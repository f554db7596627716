/*
 * A manifest is the object that stands under the key of an incremental cache. It lists every entry of the
 * tree, and for each file the runs of bytes in packs (see pack.h) that make it up.
 *
 * It is an archive like any other, with the feature HEADER_INCREMENTAL. A note in its header names the packs,
 * its tar holds one short text, and all the rest is an attachment. cachepipe-format(5) has the bytes.
 */
#pragma once

#include "cachepipe/archive/incremental/pack.h"
#include "cachepipe/archive/reader.h"

#define MANIFEST_PACKS_NOTE "packs"
#define MANIFEST_TAG "TREE"
#define MANIFEST_LIMIT (4 * GIB)

/*
 * Runs and extents compress to almost nothing, and a restore holds them all. So a file may have only so many
 * for the size of its data, and a manifest, beyond one for each entry, enough for 4 TiB in runs of 64 KiB.
 */
#define MANIFEST_BYTES_A_RUN (4 * KIB)
#define MANIFEST_BYTES_AN_EXTENT 512
#define MANIFEST_SPARE_PIECES 8
#define MANIFEST_RUN_LIMIT ((size_t)1 << 26)

/* A manifest starts zeroed. */
struct manifest {
	struct pack_set set;
	struct stats stats; /* They count the tree, whereas the index's count only the short text. */

	const struct header *header; /* The caller's, which must outlive the manifest. */
	struct buffer attachment;
	size_t columns_offset;
};

/*
 * Reads the packs that a header names into a zeroed set, with only their names and sizes. A plain archive
 * names none. Free the set whatever the result.
 */
bool manifest_packs_of(const struct header *header, struct pack_set *set, struct error *error);

/*
 * After `reader_header`, reads the rest of the object and checks it, into a zeroed index and manifest. Free
 * both whatever the result. One of the reader's attachments must be { MANIFEST_TAG, MANIFEST_LIMIT }; the
 * manifest takes its data. Check `stats` against the job's limits before going through the entries.
 */
bool manifest_read(struct reader *reader, const struct header *header, struct index *index,
		   struct manifest *manifest, struct error *error);

/* Does the last step of `manifest_read`, for a manifest that has only its `header` and its `attachment`. */
bool manifest_decode(struct manifest *manifest, struct error *error);

/* Returns how many bytes of packs a restore into an empty directory fetches. */
uint64_t manifest_fetch_size(const struct manifest *manifest);

void manifest_free(struct manifest *manifest);

struct manifest_entry {
	struct entry entry; /* A hard link has no `link` here, but a `link_number`. */
	uint64_t number;    /* From 0, in the order of names. */

	/* The earlier file or symlink that a hard link shares, which may lie in another saved path. */
	uint64_t link_number;

	const struct extents *map; /* Where a file with holes has data; NULL for any other entry. */
	const struct run *runs;    /* A file's data, which is its bytes without its holes. */
	size_t run_count;
};

/* Goes through the entries in order, in little memory. Any number of cursors may be open on one manifest. */
struct manifest_cursor;

struct manifest_cursor *manifest_cursor_new(const struct manifest *manifest, struct error *error);
void manifest_cursor_free(struct manifest_cursor *cursor);

/*
 * Reads the next entry, which stays valid until the next call. After the last entry its name is NULL.
 *
 * It is checked: its name is valid, comes after the one before, and lies within a saved path, whose kind it
 * has if it is that path, unless it is a hard link; its runs lie within used frames, and add up to its data;
 * the entries so far stay within the entries and bytes in `stats`, and at the end equal its counts. As in a
 * plain archive, a directory may be only implied, and it is the file system's side that refuses an entry
 * below a file or a symlink.
 */
bool manifest_next(struct manifest_cursor *cursor, struct manifest_entry *next, struct error *error);
