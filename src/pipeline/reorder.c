#include "cachepipe/pipeline/reorder.h"

#include "cachepipe/base/memory.h"

struct slot {
	bool filled;
	struct ledger ledger; /* Of whoever filled or released it last. */
};

struct reorder {
	size_t window;
	struct gate gate; /* Guards all below. */
	uint64_t next;    /* The number that the consumer is at. */
	bool is_claimed;
	struct slot slots[];
};

struct reorder *reorder_new(size_t window, struct cancel *cancel)
{
	struct reorder *reorder = memory_new(1, sizeof(*reorder) + window * sizeof(struct slot));

	reorder->window = window;
	gate_init(&reorder->gate, cancel);
	return reorder;
}

void reorder_free(struct reorder *reorder)
{
	if (reorder)
		gate_destroy(&reorder->gate);
	free(reorder);
}

static struct slot *slot_of(struct reorder *reorder, uint64_t number)
{
	return &reorder->slots[number % reorder->window];
}

static bool end_wait(struct reorder *reorder, uint64_t number, bool waited, struct ledger *ledger)
{
	bool ok = !cancel_raised(reorder->gate.cancel);

	if (ok && waited)
		ledger_adopt(ledger, &slot_of(reorder, number)->ledger);
	gate_unlock(&reorder->gate);
	return ok;
}

bool reorder_reserve(struct reorder *reorder, uint64_t number, struct ledger *ledger)
{
	bool waited = false;

	gate_lock(&reorder->gate);
	while (number >= reorder->next + reorder->window && gate_wait(&reorder->gate))
		waited = true;
	return end_wait(reorder, number, waited, ledger);
}

void reorder_fill(struct reorder *reorder, uint64_t number, const struct ledger *ledger)
{
	gate_lock(&reorder->gate);
	*slot_of(reorder, number) = (struct slot){ .filled = true, .ledger = *ledger };
	if (number == reorder->next)
		gate_broadcast(&reorder->gate);
	gate_unlock(&reorder->gate);
}

bool reorder_take(struct reorder *reorder, struct ledger *ledger)
{
	bool waited = false;

	gate_lock(&reorder->gate);
	while (!slot_of(reorder, reorder->next)->filled && gate_wait(&reorder->gate))
		waited = true;
	return end_wait(reorder, reorder->next, waited, ledger);
}

void reorder_release(struct reorder *reorder, const struct ledger *ledger)
{
	gate_lock(&reorder->gate);
	reorder->is_claimed = false;
	*slot_of(reorder, reorder->next++) = (struct slot){ .filled = false, .ledger = *ledger };
	gate_broadcast(&reorder->gate);
	gate_unlock(&reorder->gate);
}

bool reorder_claim(struct reorder *reorder, uint64_t *number)
{
	gate_lock(&reorder->gate);

	bool is_free = slot_of(reorder, reorder->next)->filled && !reorder->is_claimed;

	reorder->is_claimed |= is_free;
	*number = reorder->next;
	gate_unlock(&reorder->gate);
	return is_free;
}

void reorder_put_back(struct reorder *reorder)
{
	gate_lock(&reorder->gate);
	reorder->is_claimed = false;
	gate_unlock(&reorder->gate);
}
