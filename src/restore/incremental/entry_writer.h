/* One worker's means of handing the items of an entry table to the sink. */
#pragma once

#include "restore/incremental/entry_table.h"

/* Set the first two, and zero the rest. */
struct entry_writer {
	struct sink *sink;
	const struct entry_table *entries;

	struct sink_worker worker;
	struct spelling spelling;
	struct extents places;
};

/* Hands over an entry without any data. */
bool entry_writer_take_entry(struct entry_writer *writer, const struct item *item, struct error *error);

/*
 * Hands over the bytes of one run of a file, which stand at `offset` in its data. Runs may come in any order.
 */
bool entry_writer_take_run(struct entry_writer *writer, const struct item *file, uint64_t offset,
			   const uint8_t *bytes, size_t size, struct error *error);

/* After a batch of those: tells the job's progress, and charges their time. */
void entry_writer_report(struct entry_writer *writer, struct ledger *ledger);

void entry_writer_close(struct entry_writer *writer);
