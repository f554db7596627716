/*
 * What a restore leaves in the state directory: where the tree came from, which makes that the next save's
 * parent; and each file's stamp, which spares the next save or restore the reading of it.
 *
 * Stamps are taken while the files are still staged, where nobody else can change them. A file that
 * publishing has to rename by itself, or to give another time, no longer has its stamp, and is read once
 * more.
 */
#pragma once

#include "restore/incremental/roster.h"
#include "restore/source/crew.h"

/* For a sink that writes a tree: an empty state for its PATHs, or NULL if out of memory. */
struct state *memo_new_state(struct sink *sink);

/* After its last entry: has that sink complete what it has staged, and leaves the state in the reading. */
bool memo_prepare(struct roster *roster, const struct crew *crew, struct error *error);

/*
 * Once any sink has finished: writes that state, if there is one. Of a plain archive only the origin is
 * noted, and only for a job that saves incrementally.
 */
void memo_write(struct sink *sink);
