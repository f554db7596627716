#include "cachepipe/base/slots.h"

#include <stdlib.h>

/* Growing fourfold spares time in placing the items again, but from this many cells on memory matters more.
 */
#define LARGE (1 << 20)

static void place_next(struct slots *slots, slots_hash *hash, const void *context)
{
	uint64_t probe = hash(context, (uint32_t)slots->count);

	while (slots->cells[probe & (slots->capacity - 1)] != 0)
		probe++;
	slots->cells[probe & (slots->capacity - 1)] = (uint32_t)++slots->count;
}

static bool grow(struct slots *slots, slots_hash *hash, const void *context)
{
	size_t factor = slots->capacity < LARGE ? 4 : 2;
	struct slots grown = { .capacity = slots->capacity ? slots->capacity * factor : 256 };

	grown.cells = calloc(grown.capacity, sizeof(*grown.cells));
	if (!grown.cells)
		return false;
	while (grown.count < slots->count)
		place_next(&grown, hash, context);
	free(slots->cells);
	*slots = grown;
	return true;
}

bool slots_add(struct slots *slots, slots_hash *hash, const void *context)
{
	if (slots->count == UINT32_MAX)
		return false;
	if (slots->count >= slots->capacity / 2 && !grow(slots, hash, context))
		return false;
	place_next(slots, hash, context);
	return true;
}

void slots_free(struct slots *slots)
{
	free(slots->cells);
	*slots = (struct slots){ 0 };
}
