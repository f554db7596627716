/*
 * Replacing a small file in one step, so that a reader sees either the old content or the new. Nothing is
 * synced to disk, so whoever reads the file must be ready for what a crash of the machine has torn.
 */
#pragma once

#include <sys/types.h>

#include "cachepipe/base/buffer.h"

struct small_file {
	int directory; /* The two names are relative to it. */
	const char *name;
	const char *temporary; /* The file has this name while it is written. No other file may have it. */
	mode_t mode;           /* The umask applies to it. */

	/* If not NULL, this changes the new file's owner or mode before anything is written. */
	void (*set_access)(int fd, int directory);
};

/* Writes the pieces one after another. On failure the old file stays, and `errno` says why. */
bool small_file_replace(const struct small_file *file, const struct buffer *pieces, size_t count);
