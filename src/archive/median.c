#include "cachepipe/archive/median.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cachepipe/base/buffer.h"

#define SMALL (32 * KIB)

struct median {
	_Atomic uint64_t small[SMALL];
	pthread_mutex_t lock;
	struct {
		uint64_t *items;
		size_t count, capacity;
	} large; /* Under `lock`. */
};

struct median *median_new(void)
{
	struct median *median = memory_new(1, sizeof(*median));

	median->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	return median;
}

void median_free(struct median *median)
{
	if (median)
		free(median->large.items);
	free(median);
}

bool median_add(struct median *median, uint64_t size)
{
	if (size < SMALL) {
		atomic_fetch_add_explicit(&median->small[size], 1, memory_order_relaxed);
		return true;
	}
	pthread_mutex_lock(&median->lock);

	bool ok = array_grow(&median->large);

	if (ok)
		median->large.items[median->large.count++] = size;
	pthread_mutex_unlock(&median->lock);
	return ok;
}

static int compare_sizes(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

uint64_t median_get(struct median *median)
{
	uint64_t count = median->large.count;

	for (size_t size = 0; size < SMALL; size++)
		count += median->small[size];
	if (count == 0)
		return 0;

	uint64_t rank = (count - 1) / 2;

	for (size_t size = 0; size < SMALL; size++) {
		if (rank < median->small[size])
			return size;
		rank -= median->small[size];
	}
	qsort(median->large.items, median->large.count, sizeof(uint64_t), compare_sizes);
	return median->large.items[rank];
}
