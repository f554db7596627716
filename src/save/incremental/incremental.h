/*
 * An incremental save:
 *
 *	parent's manifest ─▶ its packs' tables
 *	                            ▼
 *	                 a pass over the tree ─▶ upkeep ─▶ packs still there? ─▶ manifest
 *	                            ▲──────────────┘
 *
 * The manifest is the commit. Packs that a save leaves without one are removed by `prune`.
 */
#pragma once

#include "save/stored.h"

/*
 * `baseline` is an opened manifest, or NULL. It is the parent, and if the tree equals it nothing is stored:
 * the result is then STORE_EXISTS, and the report says `is_unchanged`.
 */
enum store_result incremental_save(struct saving *saving, struct stored *baseline, struct error *error);

/* Only compares. As in plain.h, any failure counts as a difference, and so does a lost pack. */
bool incremental_is_unchanged(struct stored *baseline);
