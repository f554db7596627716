/* Lists of PATHs, as `--paths-from` reads them. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

#define PATHLIST_MAX_SIZE (64 * MIB)

/* Adds a PATH to `paths`, or a `!GLOB` to `excludes` without its `!`. An empty one is ERROR_USAGE. */
bool pathlist_add(const char *item, struct strings *paths, struct strings *excludes, struct error *error);

/*
 * Adds each line but blank ones and `#` comments. Drops a byte-order mark and the white space around a line,
 * which may end in LF, CRLF or CR; a backslash keeps a leading `#`, `!` or space, or a trailing space.
 * Text that is no such list is ERROR_USAGE.
 */
bool pathlist_parse(const uint8_t *data, size_t size, struct strings *paths, struct strings *excludes,
		    struct error *error);

/* The same for a file, or standard input if `name` is "-". */
bool pathlist_read(const char *name, struct strings *paths, struct strings *excludes, struct cancel *cancel,
		   struct error *error);

/* Warns of each PATH that seems to hold a variable, and names nothing as seen from `directory`. */
void pathlist_warn_of_variables(const struct strings *paths, const char *directory,
				const struct warnings *warnings);
