#include "restore/source/turns.h"

void turns_init(struct turns *turns, struct cancel *cancel)
{
	*turns = (struct turns){ 0 };
	gate_init(&turns->gate, cancel);
}

void turns_destroy(struct turns *turns)
{
	gate_destroy(&turns->gate);
}

bool turns_begin(struct turns *turns, struct ledger *ledger, struct error *error)
{
	bool waited = false;

	gate_lock(&turns->gate);
	while (turns->taken && gate_wait(&turns->gate))
		waited = true;
	turns->taken = true;
	if (waited)
		ledger_adopt(ledger, &turns->ledger);
	gate_unlock(&turns->gate);
	return cancel_check(turns->gate.cancel, error);
}

void turns_end(struct turns *turns, const struct ledger *ledger)
{
	gate_lock(&turns->gate);
	turns->taken = false;
	turns->ledger = *ledger;
	gate_broadcast(&turns->gate);
	gate_unlock(&turns->gate);
}
