#pragma once

#include "save/stored.h"

/* The pipeline of a plain save: workers pack frames, and the calling thread uploads them in order. */

/* Stores the tree under the key. STORE_EXISTS if another writer got there first. */
enum store_result plain_save(struct saving *saving, struct error *error);

/*
 * Comparing the tree with a plain archive, as two streams of tar: so the level and the frames do not matter.
 */

/*
 * Whether the archive is sound, and holds just what a save would. It stops at the first difference. Any
 * failure counts as one, and is left for the save itself to meet and report.
 */
bool plain_is_unchanged(struct stored *archive);
