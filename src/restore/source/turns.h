/* Lets workers read from one stream, one at a time. */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/measure/ledger.h"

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
