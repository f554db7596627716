/* Removing a tree of any depth, read-only directories too. No symlink is followed, and no mount entered. */
#pragma once

#include "cachepipe/base/cancel.h"

struct removal {
	/* May be NULL. What it spares stays, and so do the directories above it. */
	bool (*spare)(void *context, const char *name, bool is_directory);
	void *context;
	const struct cancel *cancel; /* May be NULL. */
	bool dry_run;

	bool spared;    /* Set if anything stayed, mount points included. */
	uint64_t files; /* Those removed, of all kinds but directories. */
};

/* Removes `leaf` from the directory `at`; `spare` knows it as `name`. Sets `errno` on failure. */
bool remove_tree(int at, const char *leaf, const char *name, bool is_directory, struct removal *removal);
