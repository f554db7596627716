/*
 * A hash index over an array that its caller keeps, at 8 to 32 bytes an item: for millions of items, where a
 * `table` would take too much. Items are known by their numbers, and are never removed. Starts zeroed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct slots {
	uint32_t *cells; /* An item's number plus 1, or 0. */
	size_t count, capacity;
};

/* The hash of an item, with good low bits. */
typedef uint64_t slots_hash(const void *context, uint32_t number);

/* Adds the item whose number is `count`. False means out of memory. */
bool slots_add(struct slots *slots, slots_hash *hash, const void *context);

/*
 * Gives the items that may have some hash, one a call; among those that do, the earliest comes first.
 * `*probe` starts as that hash.
 */
static inline bool slots_next(const struct slots *slots, uint64_t *probe, uint32_t *number)
{
	uint32_t cell = slots->capacity ? slots->cells[(*probe)++ & (slots->capacity - 1)] : 0;

	*number = cell - 1;
	return cell != 0;
}

void slots_free(struct slots *slots);
