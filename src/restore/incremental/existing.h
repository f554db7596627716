/*
 * What the destination has already, so that a restore fetches and writes only what differs.
 *
 * A file stays if the state directory knows it by its stamp, or else if it hashes to the digests in the
 * packs' tables. Its size and mtime prove nothing. A large file that differs still gives the chunks
 * that it has.
 */
#pragma once

#include "restore/incremental/entry_table.h"
#include "restore/source/worker_group.h"

/*
 * Has the sink keep the files that are right, and changes their fate to FATE_KEEP. The sink writes a tree,
 * and the reading's state has been recalled.
 */
bool existing_compare(struct entry_table *entries, const struct worker_group *group, struct error *error);
