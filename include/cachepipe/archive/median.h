/* The exact median of many file sizes, in little memory: small sizes are counted, and large ones are few. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct median;

struct median *median_new(void);
void median_free(struct median *median);

/* Adds a size, from any thread. Returns false if memory is short. */
bool median_add(struct median *median, uint64_t size);

/* Returns the lower median, or 0 if there are no sizes. Call it after the last `median_add`. */
uint64_t median_get(struct median *median);
