/*
 * A latch is held on a directory for the few calls during which its mode or mtime is not what it should be,
 * so that no other process on this host takes those for the real ones. It is a courtesy: whoever cannot have
 * it within two seconds, or at all, goes on without.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Returns what to give to `latch_release`. Both keep `errno`. A thread must not take one latch twice. */
int latch_take(int directory);
void latch_release(int latch);

/* A change to a directory, under its latch, that leaves no trace in its mode or mtime. */
struct quiet_change {
	int fd, latch;
	struct stat before;
	bool granted;
};

/* With `may_grant`, a read-only directory is opened up for its owner until the end. Both keep `errno`. */
struct quiet_change latch_begin_quietly(int directory, bool may_grant);
void latch_end_quietly(const struct quiet_change *change);
