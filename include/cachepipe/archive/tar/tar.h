/*
 * tar headers, by libarchive. The process stays in the C locale, where names pass through as bytes; a
 * warning that one is not ASCII is no error.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"

#define TAR_BLOCK 512
#define TAR_END_SIZE 1024

static inline size_t tar_padding(uint64_t size)
{
	return (size_t)(-size % TAR_BLOCK);
}

struct tar_writer;

struct tar_writer *tar_writer_new(struct error *error);
void tar_writer_free(struct tar_writer *writer);

/*
 * Appends an entry's pax header to `out`; its data and padding are the caller's to add. For a sparse file,
 * `map` says where the data lies; otherwise it is NULL.
 */
bool tar_writer_header(struct tar_writer *writer, const struct entry *entry, const struct extents *map,
		       struct buffer *out, struct error *error);

struct tar_reader;

/*
 * Points `data` at the next bytes of the tar, which stay valid until the next call. The size is 0 at the end.
 */
typedef bool tar_source(void *context, const void **data, size_t *size, struct error *error);

struct tar_reader *tar_reader_new(tar_source *source, void *context, struct error *error);

/* Opens a reader of a tar that lies in memory, and need not have an end marker. */
struct tar_reader *tar_reader_of(const struct buffer *tar, struct error *error);

void tar_reader_free(struct tar_reader *reader);

/*
 * Reads the next entry, which stays valid until the next call. After the last entry its name is NULL. Names
 * are tidied ("./a//b/" is "a/b"), and one that is absolute, climbs or is too long is ERROR_CORRUPT.
 */
bool tar_reader_next(struct tar_reader *reader, struct entry *entry, struct error *error);

/*
 * Points `data` at the next run of the entry's data, and says where in the file it belongs. After the last
 * run its size is 0.
 */
bool tar_reader_data(struct tar_reader *reader, const void **data, struct extent *extent,
		     struct error *error);

/* Passes over what is left of the entry's data, and its padding. */
bool tar_reader_skip(struct tar_reader *reader, struct error *error);

/* Returns how many bytes of tar have been consumed. */
uint64_t tar_reader_position(const struct tar_reader *reader);

/* Whether the end marker ended the entries, and not a lack of bytes. Ask after the last entry. */
bool tar_reader_saw_end_marker(const struct tar_reader *reader);
