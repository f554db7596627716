/* Time, in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* Reads the monotonic clock. */
int64_t clock_now(void);

/* Reads the wall clock, which counts from the epoch. */
int64_t clock_wall(void);

/* These compare the times of files, which may lie further off than 64 bits of nanoseconds reach. */
static inline bool clock_equal(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static inline bool clock_before(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}
