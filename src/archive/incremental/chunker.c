#include "cachepipe/archive/incremental/chunker.h"

#include <pthread.h>

#include "cachepipe/base/number.h"

/* Each byte shifts the hash by a bit, so it depends on this many. */
#define WINDOW 64

/* One place in 40 KiB is a mark. */
#define MARK_BELOW (UINT64_MAX / (40 * KIB))

/* 256 random bytes take 162 values, give or take 5; text and machine code take far fewer. */
#define SAMPLE_SIZE ((size_t)256)
#define DENSE_VALUES 142

static uint64_t gear[256];
static pthread_once_t gear_once = PTHREAD_ONCE_INIT;

/* The first outputs of SplitMix64, from the seed 0. */
static void fill_gear(void)
{
	uint64_t seed = 0;

	for (size_t i = 0; i < COUNT_OF(gear); i++) {
		uint64_t value = seed += 0x9e3779b97f4a7c15U;

		value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
		value = (value ^ value >> 27) * 0x94d049bb133111ebU;
		gear[i] = value ^ value >> 31;
	}
}

/* The first mark from `first`, which is at least WINDOW, and before `end`; or `end`. */
static size_t next_mark(const uint8_t *data, size_t first, size_t end)
{
	uint64_t hash = 0;

	if (first >= end)
		return end;
	pthread_once(&gear_once, fill_gear);
	for (size_t i = first - WINDOW; i < first; i++)
		hash = (hash << 1) + gear[data[i]];
#pragma GCC unroll 8
	for (size_t i = first; i < end; i++) {
		if (hash < MARK_BELOW)
			return i;
		hash = (hash << 1) + gear[data[i]];
	}
	return end;
}

size_t chunker_cut(const uint8_t *data, size_t size)
{
	return next_mark(data, CHUNK_LEAST, least(size, CHUNK_MOST));
}

size_t chunker_seam(const uint8_t *data, size_t size)
{
	size_t end = least(size, CHUNKER_SEAM_REACH);

	/* The places before WINDOW cannot be judged, so the last of them counts as a mark. */
	for (size_t previous = WINDOW - 1;;) {
		size_t mark = next_mark(data, previous + 1, end);

		if (mark == end)
			return 0;
		if (mark - previous >= CHUNK_LEAST)
			return mark;
		previous = mark;
	}
}

bool chunker_is_dense(const uint8_t *data, size_t size)
{
	bool is_seen[256] = { false };
	unsigned values = 0;

	/* An odd step does not fall in with the size of a record. */
	size_t step = size < 2 * SAMPLE_SIZE ? 1 : (size / SAMPLE_SIZE - 1) | 1;

	if (size < SAMPLE_SIZE)
		return false;
	for (size_t i = 0; i < SAMPLE_SIZE; i++)
		is_seen[data[i * step]] = true;
	for (size_t i = 0; i < COUNT_OF(is_seen); i++)
		values += is_seen[i];
	return values >= DENSE_VALUES;
}
