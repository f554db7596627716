/*
 * Measuring what a job was waiting for: files, compression or the network.
 *
 * Every thread keeps a ledger, which has a counter for each of those stages. The counters add up to the time
 * since the job began. Whatever another thread may wait for (a buffer, freed space, a completion) carries a
 * copy of the ledger of the thread that made it. A thread that really had to wait *adopts* that copy in place
 * of its own, and a thread that did not keeps its own. The main thread adopts the ledger of the last thread
 * to finish. So its figures follow the critical path, and add up to the elapsed time.
 */
#pragma once

#include <stdint.h>

enum stage {
	STAGE_FILES,
	STAGE_CODEC,
	STAGE_NETWORK,
	STAGE_COUNT,
};

struct ledger {
	int64_t spent[STAGE_COUNT];
	int64_t until;   /* The moment up to which the counters account. */
	enum stage last; /* The stage that was charged last. */
};

void ledger_start(struct ledger *ledger);

/* Charges the time since the last call to `stage`, which the thread has just left. Such a call is a *tap*. */
void ledger_tap(struct ledger *ledger, enum stage stage);

/*
 * Ends a real wait. It copies the ledger of the thread that ended the wait, and charges the time since then
 * to the stage that the other thread was in.
 */
void ledger_adopt(struct ledger *ledger, const struct ledger *maker);

/* Adopts `other` only if it reaches further than `ledger`, as when joining a thread that ended later. */
void ledger_join(struct ledger *ledger, const struct ledger *other);

int64_t ledger_elapsed(const struct ledger *ledger);
