/* A hash table from pairs of numbers to numbers. Starts zeroed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table {
	struct table_cell *cells;
	size_t count;
	size_t capacity;
};

/*
 * The value for a key, which is 0 if the key is new: the caller then sets it to something else. The pointer
 * holds until the next call. NULL if out of memory.
 */
uint64_t *table_at(struct table *table, uint64_t high, uint64_t low);

/* 128 bits of hash over the first `length` bytes of a name, under a key that is secret to this process. */
struct table_key {
	uint64_t high, low;
};

struct table_key table_key_of(const char *name, size_t length);

/* `table_at` for such a key. */
uint64_t *table_at_name(struct table *table, const char *name, size_t length);

bool table_has(const struct table *table, uint64_t high, uint64_t low);

/* The value for a name, or 0. It changes nothing, so several threads may look at once. */
uint64_t table_find_name(const struct table *table, const char *name, size_t length);

void table_free(struct table *table);
