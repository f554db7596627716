#include "cachepipe/base/memory.h"

#include <unistd.h>

#include "cachepipe/base/io.h"

/* Other threads may hold any lock, so this uses neither stdio nor the handlers of `exit`. */
_Noreturn void memory_exhausted(void)
{
	static const char message[] = "cachepipe: out of memory, so stopping at once\n";

	io_write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

void *memory_new(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		memory_exhausted();
	return memory;
}

void *memory_resize(void *old, size_t count, size_t size)
{
	void *memory = reallocarray(old, count ? count : 1, size);

	if (!memory)
		memory_exhausted();
	return memory;
}
