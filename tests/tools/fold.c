/*
 * Makes the file system ignore the case of names, and keep it, for the program that it is preloaded into. It
 * knows only names of one part, so run the program under `deny`, which takes openat2 away.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* The name as the directory spells it. */
static const char *spelled(int at, const char *name)
{
	static _Thread_local char found[256];
	int fd = REAL(openat64)(at, ".", O_RDONLY | O_DIRECTORY);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; directory && name != found && (entry = readdir(directory));) {
		if (strcasecmp(entry->d_name, name) == 0) {
			snprintf(found, sizeof(found), "%s", entry->d_name);
			name = found;
		}
	}
	if (directory)
		closedir(directory);
	return name;
}

int openat64(int at, const char *name, int flags, ...)
{
	va_list arguments;

	va_start(arguments, flags);
	unsigned mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, unsigned) : 0;
	va_end(arguments);
	return REAL(openat64)(at, spelled(at, name), flags, mode);
}

int mkdirat(int at, const char *name, mode_t mode)
{
	return REAL(mkdirat)(at, spelled(at, name), mode);
}

int fstatat64(int at, const char *name, struct stat64 *status, int flags)
{
	return REAL(fstatat64)(at, spelled(at, name), status, flags);
}
