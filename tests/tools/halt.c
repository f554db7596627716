/*
 * Stops the program that it is preloaded into, as by SIGSTOP, just before one of its calls.
 *
 * HALT_CALL   open, link or rename.
 * HALT_NAME   A glob for the name that is opened, or linked or renamed to.
 * HALT_NTH    Which of those calls; by default the first.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static void before(const char *call, const char *name)
{
	static atomic_long calls;
	const char *wanted = getenv("HALT_CALL"), *glob = getenv("HALT_NAME"), *nth = getenv("HALT_NTH");

	if (!wanted || !glob || strcmp(call, wanted) != 0 || fnmatch(glob, name, 0) != 0)
		return;
	if (++calls == (nth ? strtol(nth, NULL, 10) : 1))
		raise(SIGSTOP);
}

int openat64(int at, const char *name, int flags, ...)
{
	va_list arguments;

	va_start(arguments, flags);
	unsigned mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, unsigned) : 0;
	va_end(arguments);
	before("open", name);
	return REAL(openat64)(at, name, flags, mode);
}

int linkat(int from_at, const char *from, int to_at, const char *to, int flags)
{
	before("link", to);
	return REAL(linkat)(from_at, from, to_at, to, flags);
}

int renameat(int from_at, const char *from, int to_at, const char *to)
{
	before("rename", to);
	return REAL(renameat)(from_at, from, to_at, to);
}

int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned how)
{
	before("rename", to);
	return REAL(renameat2)(from_at, from, to_at, to, how);
}
