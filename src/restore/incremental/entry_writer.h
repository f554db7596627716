/* One worker's means of handing the items of a roster to the sink. */
#pragma once

#include "restore/incremental/roster.h"

/* Set the first two, and zero the rest. */
struct courier {
	struct sink *sink;
	const struct roster *roster;

	struct sink_worker worker;
	struct spelling spelling;
	struct extents places;
};

/* Hands over an entry without any data. */
bool courier_take_entry(struct courier *courier, const struct item *item, struct error *error);

/* Hands over the bytes of one run of a file, which stand at `offset` in its data. Runs may come in any order.
 */
bool courier_take_run(struct courier *courier, const struct item *file, uint64_t offset, const uint8_t *bytes,
		      size_t size, struct error *error);

/* After a batch of those: tells the job's progress, and charges their time. */
void courier_report(struct courier *courier, struct ledger *ledger);

void courier_close(struct courier *courier);
