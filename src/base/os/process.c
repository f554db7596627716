#include "cachepipe/base/os/process.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"

int os_event_open(void)
{
	return eventfd(0, EFD_CLOEXEC);
}

void os_event_raise(int event)
{
	(void)eventfd_write(event, 1); /* Only a counter that is about to overflow refuses. */
}

int os_signals_open(const sigset_t *signals)
{
	return signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int os_signals_take(int fd)
{
	struct signalfd_siginfo caught;

	return read(fd, &caught, sizeof(caught)) == sizeof(caught) ? (int)caught.ssi_signo : 0;
}

bool os_hide_memory(void)
{
	return prctl(PR_SET_DUMPABLE, 0) == 0;
}

/* glibc reserves 64 MiB of addresses for each thread's heap, which `ulimit -v` counts as used. */
void os_share_heap_if_limited(void)
{
#ifdef M_ARENA_MAX
	struct rlimit addresses;

	if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY)
		mallopt(M_ARENA_MAX, 1);
#endif
}

uint64_t os_random(void)
{
	uint64_t bits;

	if (getrandom(&bits, sizeof(bits), GRND_NONBLOCK) == sizeof(bits))
		return bits;

	/* Some sandboxes block getrandom. The odd factor spreads the clock's low bits over the high ones. */
	return ((uint64_t)clock_wall() ^ (uint64_t)getpid() << 40) * 0x9e3779b97f4a7c15U;
}
