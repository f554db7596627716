/* A clock that a test controls. These definitions take the place of base/clock.c when the test is linked. */
#pragma once

#include <time.h>

#include "cachepipe/base/clock.h"

static int64_t (*clock_script)(void);

/* Puts `now` behind `clock_now`, or the real clock if NULL. Call it before any thread starts. */
static inline void clock_inject(int64_t (*now)(void))
{
	clock_script = now;
}

static inline int64_t clock_real(clockid_t id)
{
	struct timespec now = { 0 };

	clock_gettime(id, &now);
	return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_now(void)
{
	return clock_script ? clock_script() : clock_real(CLOCK_MONOTONIC);
}

int64_t clock_wall(void)
{
	return clock_real(CLOCK_REALTIME);
}
