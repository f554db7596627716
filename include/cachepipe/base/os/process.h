/* What Linux offers a process beyond POSIX. A function that fails returns false or -1, and sets `errno`. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Opens a descriptor that becomes readable once `os_event_raise` is called, so that a poll can be ended. */
int os_event_open(void);
void os_event_raise(int event);

/* Opens a descriptor that is readable while one of these signals, which must be blocked, is pending. */
int os_signals_open(const sigset_t *signals);

/* Takes a pending signal from such a descriptor and returns its number, or 0 if there is none. */
int os_signals_take(int fd);

/* Forbids core dumps, and keeps the same user's other processes from reading this one's memory. */
bool os_hide_memory(void);

/* Has all threads share one heap if the address space is limited. Call it before any thread starts. */
void os_share_heap_if_limited(void);

/* Returns bits for temporary names and random pauses. They are not fit for a secret. */
uint64_t os_random(void);
