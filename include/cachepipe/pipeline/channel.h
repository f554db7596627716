/* A queue between two stages. It never fills, for it has room for every item that exists. */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/measure/ledger.h"

struct channel;

struct channel *channel_new(size_t capacity, struct cancel *cancel);
void channel_free(struct channel *channel);

void channel_put(struct channel *channel, void *item, const struct ledger *ledger);

/* No more items will come. */
void channel_close(struct channel *channel, const struct ledger *ledger);

/*
 * The oldest item; NULL once the channel is closed and empty, or the job is cancelled. A caller who had to
 * wait adopts the ledger of whoever ended the wait.
 */
void *channel_take(struct channel *channel, struct ledger *ledger);
