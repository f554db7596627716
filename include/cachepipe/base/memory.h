/*
 * Small allocations, which cannot fail. When there is no memory even for a name or a list, the process ends
 * with a message. That does no more harm than SIGKILL, which every save and restore must survive anyway.
 * Memory whose size comes from the data, such as a frame's, is a `struct buffer`, and can fail.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>

/* Returns zeroed room for `count` items. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));

/* Works like reallocarray, so the new part is not zeroed. */
void *memory_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));

/* Ends the process. Call it when a library's small allocation has failed. */
_Noreturn void memory_exhausted(void);

/* Has `release` called with the variable's address when it goes out of scope. */
#define CLEANUP(release) __attribute__((cleanup(release)))

/* Frees a pointer when it goes out of scope, as in `AUTO_FREE char *path = name_join(top, name);`. */
#define AUTO_FREE CLEANUP(memory_free_indirect)

static inline void memory_free_indirect(const void *pointer)
{
	free(*(void *const *)pointer);
}
