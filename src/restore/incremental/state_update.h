/*
 * What a restore leaves in the state directory: where the tree came from, which makes that the next save's
 * parent; and each file's stamp, which spares the next save or restore the reading of it.
 *
 * Stamps are taken while the files are still staged, where nobody else can change them. A file that
 * publishing has to rename by itself, or to give another time, no longer has its stamp, and is read once
 * more.
 */
#pragma once

#include "restore/incremental/entry_table.h"
#include "restore/source/worker_group.h"

/* For a sink that writes a tree: leaves in the reading what the state directory knows of that tree. */
bool state_update_recall(struct sink *sink, struct error *error);

/*
 * After the last entry: completes what is staged, and adds the new stamps to the reading's state. This uses
 * the entry table up, which is then only to be freed.
 */
bool state_update_prepare(struct entry_table *entries, const struct worker_group *group, struct error *error);

/*
 * Once any sink has finished: writes the reading's state, if it has one. Of a plain archive only the origin
 * is noted, and only for a job that saves incrementally or keeps what exists, as --auto does.
 */
void state_update_write(struct sink *sink);
