/*
 * The workers and connections that deliver one range of an archive's entries. A split has two such worker
 * groups.
 */
#pragma once

#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/split.h"
#include "restore/sink/sink.h"

struct worker_group {
	struct sink *sink;
	struct split_range entries;
	unsigned workers;
	unsigned first_worker; /* Its number in traces. */
	struct store_budget transfer;
	struct cancel *cancel;
	struct ledger *ledger; /* Of the thread that starts the workers. */
	const void *context;   /* The source's own. */
};

/* A group for all of an archive's `entries`, with the reading's whole budget. */
struct worker_group worker_group_for_all(struct sink *sink, uint64_t entries);

/* Runs `work` on each of the workers, and waits for them. */
bool worker_group_run(const struct worker_group *group, pool_work *work, void *context, struct error *error);

/* Lets the workers read from one stream, one at a time. */
struct turns {
	struct gate gate; /* Guards the two below. */
	bool taken;
	struct ledger ledger; /* Of the last turn. */
};

void turns_init(struct turns *turns, struct cancel *cancel);
void turns_destroy(struct turns *turns);

/*
 * Waits for the turn, and fails if the job is cancelled. A worker who fails in its turn does not end it: the
 * others wait for the cancellation that follows.
 */
bool turns_begin(struct turns *turns, struct ledger *ledger, struct error *error);
void turns_end(struct turns *turns, const struct ledger *ledger);
