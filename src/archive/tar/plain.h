/*
 * The tar header of a plain entry: a file without holes or a directory, with an ASCII name and a size and a
 * time that ustar's fields hold. Nearly all entries are plain, and libarchive takes an eighth of a save of
 * small files to make their headers, and a sixth of a restore to read them; it makes and reads all the
 * others.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/base/name.h"

bool tar_plain_fits(const struct entry *entry);

/* Appends the header of a plain entry. Returns false if memory is short. */
bool tar_plain_header(const struct entry *entry, struct buffer *out);

/*
 * If `bytes` start with exactly the header that `tar_plain_header` makes for some entry with a valid name,
 * this gives that entry, with its name in `name`, and returns the header's size. Otherwise it returns 0, and
 * the bytes may still be a valid header of another form.
 */
size_t tar_plain_recognize(const uint8_t *bytes, size_t size, struct entry *entry, char name[NAME_LIMIT + 2]);
