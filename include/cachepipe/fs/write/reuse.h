/*
 * Sparing a restore the files that it would only replace by their equals. Where the destination has a file
 * with the entry's bytes, mode and mtime, that file is linked into the stage directory. No page is dirtied or
 * freed, and the stage directory stays complete if the file is replaced or removed meanwhile; but a write to
 * it reaches both.
 */
#pragma once

#include "cachepipe/fs/write/destination.h"
#include "cachepipe/fs/write/write.h"

/* Whether a directory stands at `path`, on a file system where a link is cheaper than a new file. */
bool reuse_may_pay(const char *path);

/* One thread's own. Starts zeroed. */
struct reuse {
	struct buffer directory; /* The path of the last one looked in. */
	int fd;                  /* On that directory, or -1. */
	bool plain_reads;
	unsigned setbacks;
};

/* True if the parcel is now in the target's stage directory. False is no failure: write it. */
bool reuse_parcel(struct reuse *reuse, const struct target *target, struct cursor *cursor,
		  const struct parcel *parcel);

void reuse_close(struct reuse *reuse);
