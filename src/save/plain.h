/* Plain archives: a tar of the whole tree, compressed in frames. */
#pragma once

#include "save/stored.h"

/* Stores the tree under the key. STORE_EXISTS if another writer got there first. */
enum store_result plain_save(struct saving *saving, struct error *error);

/*
 * Whether the archive is sound, and holds just what a save would. It stops at the first difference. Any
 * failure counts as a difference, and is left for the save itself to meet and report.
 */
bool plain_is_unchanged(struct stored *stored);

/* Reads the tree only so that the save's check of secrets sees it. A failure is left for the save to meet. */
void plain_search_for_secrets(struct saving *saving);
