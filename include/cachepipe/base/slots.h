/*
 * A hash index over an array that its caller keeps, at 8 to 32 bytes an item: for millions of items, where a
 * `table` would take too much. Items are known by their numbers, and are never removed. The index starts
 * zeroed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct slots {
	uint32_t *cells; /* Each holds an item's number plus 1, or 0 if it is free. */
	size_t count, capacity;
};

/* Returns the hash of an item. Its low bits must be well mixed. */
typedef uint64_t slots_hash(const void *context, uint32_t number);

/* Adds the caller's next item, whose number is `count`. Returns false if memory is short. */
bool slots_add(struct slots *slots, slots_hash *hash, const void *context);

/*
 * Finds the items that may have a given hash, one at each call, and returns false after the last. Set
 * `*probe` to that hash before the first call. Of the items that do have it, the earliest comes first.
 */
static inline bool slots_next(const struct slots *slots, uint64_t *probe, uint32_t *number)
{
	uint32_t cell = slots->capacity ? slots->cells[(*probe)++ & (slots->capacity - 1)] : 0;

	*number = cell - 1;
	return cell != 0;
}

void slots_free(struct slots *slots);
