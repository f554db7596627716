#include "cachepipe/base/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/siphash.h"

struct table_cell {
	uint64_t high, low;
	uint64_t value; /* 0 in a free cell. */
};

static struct table_cell *probe(const struct table *table, uint64_t high, uint64_t low)
{
	uint64_t hash = (high * 0xff51afd7ed558ccdU ^ low) * 0x9e3779b97f4a7c15U;

	for (size_t i = (size_t)(hash >> 24);; i++) {
		struct table_cell *cell = &table->cells[i & (table->capacity - 1)];

		if (cell->value == 0 || (cell->high == high && cell->low == low))
			return cell;
	}
}

static bool grow(struct table *table)
{
	struct table grown = { .count = table->count,
			       .capacity = table->capacity ? table->capacity * 2 : 64 };

	grown.cells = calloc(grown.capacity, sizeof(*grown.cells));
	if (!grown.cells)
		return false;
	for (size_t i = 0; i < table->capacity; i++)
		if (table->cells[i].value != 0)
			*probe(&grown, table->cells[i].high, table->cells[i].low) = table->cells[i];
	free(table->cells);
	*table = grown;
	return true;
}

uint64_t *table_at(struct table *table, uint64_t high, uint64_t low)
{
	if (table->count >= table->capacity / 4 * 3 && !grow(table))
		return NULL;

	struct table_cell *cell = probe(table, high, low);

	if (cell->value == 0) {
		*cell = (struct table_cell){ .high = high, .low = low };
		table->count++;
	}
	return &cell->value;
}

struct table_key table_key_of(const char *name, size_t length)
{
	/* Names come from archives, which must not be able to choose their own collisions. */
	static const uint8_t no_key[SIPHASH_KEY_SIZE];
	const uint8_t *random = (const uint8_t *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
	uint64_t hash[2];

	siphash(random ? random : no_key, name, length, hash);
	return (struct table_key){ hash[0], hash[1] };
}

uint64_t *table_at_name(struct table *table, const char *name, size_t length)
{
	const struct table_key key = table_key_of(name, length);

	return table_at(table, key.high, key.low);
}

uint64_t table_find_name(const struct table *table, const char *name, size_t length)
{
	if (table->count == 0)
		return 0;

	const struct table_key key = table_key_of(name, length);

	return probe(table, key.high, key.low)->value;
}

bool table_has(const struct table *table, uint64_t high, uint64_t low)
{
	return table->capacity > 0 && probe(table, high, low)->value != 0;
}

void table_free(struct table *table)
{
	free(table->cells);
	*table = (struct table){ 0 };
}
