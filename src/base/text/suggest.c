#include "cachepipe/base/text/suggest.h"

#include <stdint.h>
#include <string.h>

#include "cachepipe/base/number.h"

#define LONGEST 32

/* The fewest insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t cost[LONGEST + 1][LONGEST + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
					   cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a_length][b_length];
}

void suggest_consider(struct suggestion *suggestion, const char *candidate)
{
	size_t typed = suggestion->length, length = strlen(candidate);

	if (typed > LONGEST || length > LONGEST)
		return;

	size_t distance = edit_distance(suggestion->typed, typed, candidate, length);
	size_t tolerance = 1 + typed / 4;

	/* An abbreviation, or a name with something added, is the poorest match that still counts. */
	if (least(typed, length) >= 3 && strncmp(suggestion->typed, candidate, least(typed, length)) == 0)
		distance = least(distance, tolerance);
	if (distance <= tolerance && distance < typed &&
	    (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
