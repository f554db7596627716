/*
 * Puts the results of parallel work back in order. Work is numbered from 0, and result N goes into the
 * caller's slot N % window; so at most `window` results exist at once, and their memory is reused.
 *
 * The waits return false if the job is cancelled. A thread that had to wait adopts the ledger of the thread
 * that ended the wait (see measure/ledger.h).
 */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/measure/ledger.h"

struct reorder;

struct reorder *reorder_new(size_t window, struct cancel *cancel);
void reorder_free(struct reorder *reorder);

/* A producer waits until the slot for `number` is free, fills it, and says so. */
bool reorder_reserve(struct reorder *reorder, uint64_t number, struct ledger *ledger);
void reorder_fill(struct reorder *reorder, uint64_t number, const struct ledger *ledger);

/* The one consumer waits until the slot for the next number is filled, empties it, and says so. */
bool reorder_take(struct reorder *reorder, struct ledger *ledger);
void reorder_release(struct reorder *reorder, const struct ledger *ledger);

/*
 * Instead of one consumer, the producers may take that part in turns. A claim succeeds if the slot for the
 * next number is filled and nobody else has claimed it. The claim ends with `reorder_release`, or with
 * `reorder_put_back` if something is left in the slot.
 */
bool reorder_claim(struct reorder *reorder, uint64_t *number);
void reorder_put_back(struct reorder *reorder);
