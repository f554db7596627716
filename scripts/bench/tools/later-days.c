/* For LD_PRELOAD: puts one program's wall clock $LATER_DAYS ahead. The programs that it starts keep the true
 * time. */
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

static int (*true_clock_gettime)(clockid_t, struct timespec *);
static time_t seconds_ahead;

__attribute__((constructor)) static void start(void)
{
	const char *days = getenv("LATER_DAYS");

	*(void **)&true_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	seconds_ahead = days ? strtol(days, NULL, 10) * 86400 : 0;
	unsetenv("LD_PRELOAD");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = true_clock_gettime(clock, time);

	if (result == 0 && clock == CLOCK_REALTIME)
		time->tv_sec += seconds_ahead;
	return result;
}
