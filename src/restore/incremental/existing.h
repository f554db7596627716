/*
 * What the destination has already, so that a restore fetches and writes only what differs.
 *
 * A file stays if the state directory knows it by its stamp, or else if it hashes to the digests in the
 * packs' tables. Its size and mtime prove nothing. A large file that differs still gives what it has
 * (old_chunks.h).
 */
#pragma once

#include "restore/incremental/state_update.h"

/* Whether the sink, which is prepared, writes a tree where there is one already. */
bool existing_is_possible(struct sink *sink);

/*
 * If so: keeps the files that are right, and changes their fate to FATE_KEEP. The state update has been
 * recalled.
 */
bool existing_compare(struct entry_table *entries, const struct worker_group *group,
		      struct state_update *update, struct error *error);
