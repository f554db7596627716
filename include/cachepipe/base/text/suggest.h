/* Guessing what a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Set `typed` and `length`, and zero the rest. */
struct suggestion {
	const char *typed;
	size_t length;
	const char *best; /* NULL while nothing is near enough. */
	size_t distance;
};

/* Makes `candidate` the best suggestion, if it is near enough to what was typed and the nearest so far. */
void suggest_consider(struct suggestion *suggestion, const char *candidate);
