/*
 * A large file that has changed mostly keeps its chunks, though perhaps in other places. So the old file is
 * cut as a save would cut it, and each run of the new one whose chunks are all there is copied, not fetched.
 */
#pragma once

#include "restore/incremental/entry_writer.h"
#include "restore/incremental/tables.h"

bool old_chunks_may_pay(const struct item *file, uint64_t old_size);

/*
 * Hands the sink the runs of `file` that the old file `fd` has, each held to the tables' digests, and marks
 * them as delivered. Trouble with the old file is no failure.
 */
bool old_chunks_copy(struct entry_writer *writer, const struct tables *tables, const struct item *file,
		     int fd, struct ledger *ledger, struct error *error);
