/* Searches data for any of a set of strings, at several bytes a cycle. */
#pragma once

#include "cachepipe/base/buffer.h"

/* The limits on the length of a string. Of a longer one, only the start is looked for. */
#define MATCHER_SHORTEST 8
#define MATCHER_LONGEST (8 * KIB)

struct matcher;

/* `strings` must not be empty, and must outlive the matcher. None may be shorter than MATCHER_SHORTEST. */
struct matcher *matcher_new(const struct strings *strings);
void matcher_free(struct matcher *matcher);

/* The length of the longest string that is looked for. */
size_t matcher_longest(const struct matcher *matcher);

struct matcher_hit {
	size_t string; /* Its index. */
	size_t offset; /* Where it starts in the data. */
};

/* Whether any of the strings lies wholly within the data. Any number of threads may search at once. */
bool matcher_find(const struct matcher *matcher, const void *data, size_t size, struct matcher_hit *hit);
