/* Stands in for a hung mount: the function that HANG_IN names, mkdirat or renameat, never returns. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void *hang_or_find(const char *function)
{
	const char *chosen = getenv("HANG_IN");

	while (chosen && strcmp(chosen, function) == 0)
		pause();
	return dlsym(RTLD_NEXT, function);
}

int mkdirat(int fd, const char *path, mode_t mode)
{
	__typeof__(mkdirat) *real = hang_or_find("mkdirat");

	return real(fd, path, mode);
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
	__typeof__(renameat) *real = hang_or_find("renameat");

	return real(oldfd, old, newfd, new);
}
