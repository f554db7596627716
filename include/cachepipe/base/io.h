/* Whole reads and writes, in spite of short counts and EINTR. On failure `errno` says why. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

bool io_write(int fd, const void *data, size_t size);
bool io_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* These return the number of bytes read, or -1. It is less than `size` only at the end of the file. */
ssize_t io_read(int fd, void *data, size_t size);
ssize_t io_read_at(int fd, void *data, size_t size, uint64_t offset);

/* Closes a descriptor whose errors cannot matter. A negative `fd` is ignored, and `errno` is kept. */
void io_close(int fd);

/* Makes the missing directories up to the last slash of `path`, which is changed for a moment. */
bool io_make_parents(char *path, mode_t mode);

/* Fills `name` with `length` random letters and digits and a NUL, for temporary files. */
void io_random_name(char *name, size_t length);
