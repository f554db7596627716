/* Sizes and times, as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/error.h"

/* Parses "4096", "256M", "256MiB" or "1.5g". All units are powers of 1024. Fails with ERROR_USAGE. */
bool units_parse_size(const char *text, uint64_t *bytes, struct error *error);

/* Parses "90", "90s", "500ms", "5m", "2h" or "14d" into nanoseconds. Fails with ERROR_USAGE. */
bool units_parse_time(const char *text, int64_t *duration, struct error *error);

/*
 * Parses how long something is kept: "14d", "5 saves" or "forever". It sets one of the two results and zeroes
 * the other, or for "forever" zeroes both. Fails with ERROR_USAGE.
 */
bool units_parse_retention(const char *text, int64_t *duration, unsigned *saves, struct error *error);

struct units_text {
	char text[32];
};

/* Spells a size like "54.30 MiB", for use as an argument: `printf("%s", units_size(bytes).text)`. */
struct units_text units_size(uint64_t bytes);

/* Returns "entry" or "entries", whichever goes with `count`. */
const char *units_entries(uint64_t count);
