/* Small text files, as editors on any system save them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/buffer.h"

/*
 * Appends a whole file to `text`, with a NUL after it. On failure `errno` says why: EFBIG past `limit` bytes.
 * A FIFO that nobody writes to is empty.
 */
bool textfile_read(const char *path, size_t limit, struct buffer *text);

/* This one reads only a regular file, since what is read from a pipe would be lost to its real reader. */
bool textfile_read_regular(const char *path, size_t limit, struct buffer *text);

/* Returns where the first line starts, which is after any UTF-8 byte order mark. */
char *textfile_start(char *text);

/* Cuts white space off both ends, in place. */
char *textfile_trim(char *text);
