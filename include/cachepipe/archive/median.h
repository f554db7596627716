/* The exact median of many file sizes, in little memory: small sizes are counted, and large ones are few. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct median;

struct median *median_new(void);
void median_free(struct median *median);

/* From any thread. False if out of memory. */
bool median_add(struct median *median, uint64_t size);

/* The lower median, or 0 for no sizes. After the last `median_add`. */
uint64_t median_get(struct median *median);
