/* A hash table from pairs of numbers to numbers. It starts zeroed. */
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
 * Returns a pointer to the value of a key, or NULL if memory is short. The value of a new key is 0, and the
 * caller must set it to something else. The pointer is valid until the next call.
 */
uint64_t *table_at(struct table *table, uint64_t high, uint64_t low);

/*
 * A name's key is a 128-bit hash of its first `length` bytes. The hash is seeded with a secret of this
 * process, so nobody can make two names collide.
 */
struct table_key {
	uint64_t high, low;
};

struct table_key table_key_of(const char *name, size_t length);

/* Works like `table_at`, with the key of a name. */
uint64_t *table_at_name(struct table *table, const char *name, size_t length);

bool table_has(const struct table *table, uint64_t high, uint64_t low);

/* Returns the value of a name, or 0. It changes nothing, so several threads may call it at once. */
uint64_t table_find_name(const struct table *table, const char *name, size_t length);

void table_free(struct table *table);
