/*
 * The search reads only a sample of the data: four bytes, a *gram*, at every multiple of a stride. The stride
 * is short enough that any occurrence of a string covers a whole sample with one of its first `stride` grams.
 * A bitmap of those grams' hashes, which fits in the processor's first cache, turns nearly every sample away.
 * The few that pass are looked up in a sorted list, which says which string to compare, and where.
 */
#include "save/secrets/matcher.h"

#include <string.h>

#include "cachepipe/base/number.h"

#define GRAM_SIZE sizeof(uint32_t)
#define LONGEST_STRIDE 32
#define HASH_BITS 18

struct gram {
	uint32_t bytes;
	uint32_t offset; /* In its string. */
	size_t string, string_length;
};

struct matcher {
	const struct strings *strings;
	size_t stride, longest;
	struct gram *grams; /* In the order of their bytes. */
	size_t gram_count;
	uint64_t bitmap[(1 << HASH_BITS) / 64];
};

static uint32_t load_gram(const void *data)
{
	uint32_t bytes;

	memcpy(&bytes, data, GRAM_SIZE);
	return bytes;
}

static uint32_t hash_gram(uint32_t bytes)
{
	return bytes * 0x9e3779b1U >> (32 - HASH_BITS);
}

static int compare_grams(const void *left, const void *right)
{
	const struct gram *a = left, *b = right;

	if (a->bytes != b->bytes)
		return a->bytes < b->bytes ? -1 : 1;
	return (a->string > b->string) - (a->string < b->string);
}

struct matcher *matcher_new(const struct strings *strings)
{
	struct matcher *matcher = memory_new(1, sizeof(*matcher));

	matcher->strings = strings;
	matcher->stride = LONGEST_STRIDE;
	for (size_t i = 0; i < strings->count; i++)
		matcher->stride = least(matcher->stride, strlen(strings->items[i]) - GRAM_SIZE + 1);
	matcher->grams = memory_new(strings->count * matcher->stride, sizeof(struct gram));
	for (size_t i = 0; i < strings->count; i++) {
		size_t length = strnlen(strings->items[i], MATCHER_LONGEST);

		matcher->longest = most(matcher->longest, length);
		for (uint32_t offset = 0; offset < matcher->stride; offset++) {
			uint32_t bytes = load_gram(strings->items[i] + offset), hash = hash_gram(bytes);

			matcher->grams[matcher->gram_count++] = (struct gram){ bytes, offset, i, length };
			matcher->bitmap[hash / 64] |= UINT64_C(1) << hash % 64;
		}
	}
	qsort(matcher->grams, matcher->gram_count, sizeof(struct gram), compare_grams);
	return matcher;
}

void matcher_free(struct matcher *matcher)
{
	if (matcher)
		free(matcher->grams);
	free(matcher);
}

size_t matcher_longest(const struct matcher *matcher)
{
	return matcher->longest;
}

static const struct gram *first_gram_from(const struct matcher *matcher, uint32_t bytes)
{
	size_t low = 0, high = matcher->gram_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (matcher->grams[middle].bytes < bytes)
			low = middle + 1;
		else
			high = middle;
	}
	return &matcher->grams[low];
}

/* Compares each string that has the sample at `at` among its grams. */
static bool confirm(const struct matcher *matcher, const uint8_t *data, size_t size, size_t at,
		    struct matcher_hit *hit)
{
	const struct gram *end = matcher->grams + matcher->gram_count;
	uint32_t bytes = load_gram(data + at);

	for (const struct gram *gram = first_gram_from(matcher, bytes); gram < end && gram->bytes == bytes;
	     gram++) {
		size_t start = at - gram->offset;
		bool fits = gram->offset <= at && gram->string_length <= size - start;

		if (fits &&
		    memcmp(data + start, matcher->strings->items[gram->string], gram->string_length) == 0) {
			*hit = (struct matcher_hit){ gram->string, start };
			return true;
		}
	}
	return false;
}

bool matcher_find(const struct matcher *matcher, const void *data, size_t size, struct matcher_hit *hit)
{
	const size_t stride = matcher->stride;

	for (size_t at = stride - 1; at + GRAM_SIZE <= size; at += stride) {
		uint32_t hash = hash_gram(load_gram((const uint8_t *)data + at));

		if ((matcher->bitmap[hash / 64] >> hash % 64 & 1) && confirm(matcher, data, size, at, hit))
			return true;
	}
	return false;
}
