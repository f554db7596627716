/*
 * What some tars write, and libarchive misreads without a word: a sparse file in star's format, and a later
 * volume of several. These look at the raw blocks, and refuse such an archive by name.
 */
#pragma once

#include "cachepipe/archive/tar/tar.h"

/* The first bytes of a tar, where a volume says that it is a later one. */
bool dialect_check_start(const uint8_t *bytes, size_t size, struct error *error);

/* The last block that was read for the entry `name`, which need not be a header. */
bool dialect_check_header(const uint8_t block[TAR_BLOCK], const char *name, struct error *error);
