/*
 * Keeps a cache cheap to restore however long its history. Dead chunks gather in frames, dead frames in
 * packs, and packs grow in number and in age. The cure is to retire some (see inventory.h).
 *
 * The measure is the *live size*: an estimate of what the chunks that the tree uses take when compressed, and
 * so of what a first save would store.
 */
#pragma once

#include "save/incremental/inventory.h"

/* Retires the packs that were stored at least `age` ago. */
void upkeep_retire_old(struct inventory *inventory, int64_t age);

/*
 * After a pass: retires the frames and packs that are cheapest to upload again, until the bounds hold. With
 * `few_packs`, at most three packs remain, which costs more uploading.
 */
bool upkeep_retire_wasteful(struct inventory *inventory, bool few_packs, struct error *error);

/* Whether the last pass used a frame that has been retired since, so that another must follow. */
bool upkeep_needs_pass(const struct inventory *inventory);
