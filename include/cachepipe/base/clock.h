/* Time, in nanoseconds. */
#pragma once

#include <stdint.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* The monotonic clock. */
int64_t clock_now(void);

/* Since the epoch. */
int64_t clock_wall(void);
