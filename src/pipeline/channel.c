#include "cachepipe/pipeline/channel.h"

#include "cachepipe/base/memory.h"

struct channel {
	size_t capacity;
	struct gate gate; /* Guards all below. */
	size_t first, count;
	bool closed;
	struct ledger latest; /* Of the last to put or close. */
	void *items[];
};

struct channel *channel_new(size_t capacity, struct cancel *cancel)
{
	struct channel *channel = memory_new(1, sizeof(*channel) + capacity * sizeof(void *));

	channel->capacity = capacity;
	gate_init(&channel->gate, cancel);
	return channel;
}

void channel_free(struct channel *channel)
{
	if (channel)
		gate_destroy(&channel->gate);
	free(channel);
}

void channel_put(struct channel *channel, void *item, const struct ledger *ledger)
{
	gate_lock(&channel->gate);
	channel->items[(channel->first + channel->count++) % channel->capacity] = item;
	channel->latest = *ledger;
	gate_broadcast(&channel->gate);
	gate_unlock(&channel->gate);
}

void channel_close(struct channel *channel, const struct ledger *ledger)
{
	gate_lock(&channel->gate);
	channel->closed = true;
	channel->latest = *ledger;
	gate_broadcast(&channel->gate);
	gate_unlock(&channel->gate);
}

static bool can_take(const struct channel *channel)
{
	return channel->count > 0 || channel->closed;
}

void *channel_take(struct channel *channel, struct ledger *ledger)
{
	void *item = NULL;
	bool waited = false;

	gate_lock(&channel->gate);
	while (!can_take(channel) && gate_wait(&channel->gate))
		waited = true;
	if (channel->count > 0 && !cancel_raised(channel->gate.cancel)) {
		item = channel->items[channel->first];
		channel->first = (channel->first + 1) % channel->capacity;
		channel->count--;
		if (waited)
			ledger_adopt(ledger, &channel->latest);
	}
	gate_unlock(&channel->gate);
	return item;
}
