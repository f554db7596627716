/*
 * The tar header of a plain entry: a file without holes or a directory, with an ASCII name and a size and a
 * time that ustar's fields hold. Nearly all entries are plain, and libarchive takes an eighth of a save of
 * small files to make their headers; it makes all the others.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"

bool tar_plain_fits(const struct entry *entry);

/* Appends the header. False if out of memory. */
bool tar_plain_header(const struct entry *entry, struct buffer *out);
