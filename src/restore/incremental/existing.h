/*
 * What the destination has already, so that a restore fetches and writes only what differs.
 *
 * A file stays if the state directory knows it by its stamp, or else if it hashes to the digests in the
 * packs' tables. Its size and mtime prove nothing. A large file that differs still gives what it has
 * (salvage.h).
 */
#pragma once

#include "restore/incremental/memo.h"

/* Whether the sink, which is prepared, writes a tree where there is one already. */
bool present_is_possible(struct sink *sink);

/* If so: keeps the files that are right, and changes their fate to FATE_KEEP. The memo has been recalled. */
bool present_compare(struct roster *roster, const struct crew *crew, struct memo *memo, struct error *error);
