/* A queue between two stages. A put never waits, so `capacity` must cover every item that exists. */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/measure/ledger.h"

struct channel;

struct channel *channel_new(size_t capacity, struct cancel *cancel);
void channel_free(struct channel *channel);

void channel_put(struct channel *channel, void *item, const struct ledger *ledger);

/* Tells the takers that no more items will come. */
void channel_close(struct channel *channel, const struct ledger *ledger);

/*
 * Waits for the oldest item. Returns NULL once the channel is closed and empty, or the job is cancelled. A
 * thread that had to wait adopts the ledger of the thread that ended the wait.
 */
void *channel_take(struct channel *channel, struct ledger *ledger);
