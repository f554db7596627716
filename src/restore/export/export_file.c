#include "restore/export/outlet.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/name.h"

static bool fail_writing(const struct outlet *outlet, struct error *error)
{
	return fail_errno(error, "cannot write to %s",
			  strcmp(outlet->name, "-") == 0 ? "standard output" : outlet->name);
}

static bool open_temporary(struct outlet *outlet, bool exists, struct error *error)
{
	char random[11];

	/* A symlink stays, and the file that it leads to is replaced. */
	outlet->path = exists ? realpath(outlet->name, NULL) : strdup(outlet->name);
	if (!outlet->path)
		return fail_writing(outlet, error);
	io_random_name(random, sizeof(random) - 1);

	int directory_length = (int)(name_leaf(outlet->path) - outlet->path);
	char *temporary = text_printf("%.*s.cachepipe-export-%s", directory_length, outlet->path, random);

	if (temporary)
		outlet->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (outlet->fd >= 0) {
		outlet->temporary = temporary;
		return true;
	}
	fail_writing(outlet, error);
	free(temporary);
	return false;
}

bool outlet_open(struct outlet *outlet, const char *name, struct error *error)
{
	struct stat status;
	bool exists = stat(name, &status) == 0;

	*outlet = (struct outlet){ .name = name, .fd = -1 };
	if (strcmp(name, "-") == 0)
		outlet->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (exists && !S_ISREG(status.st_mode))
		outlet->fd = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	else
		return open_temporary(outlet, exists, error);
	return outlet->fd >= 0 || fail_writing(outlet, error);
}

static bool write_out(void *context, const void *data, size_t size, struct error *error)
{
	const struct outlet *outlet = context;

	return io_write(outlet->fd, data, size) || fail_writing(outlet, error);
}

struct stream_out outlet_stream(struct outlet *outlet)
{
	return (struct stream_out){ write_out, outlet };
}

bool outlet_commit(struct outlet *outlet, struct error *error)
{
	if (!outlet->temporary)
		return true;
	if (fsync(outlet->fd) != 0 || rename(outlet->temporary, outlet->path) != 0)
		return fail_writing(outlet, error);
	free(outlet->temporary);
	outlet->temporary = NULL;
	return true;
}

void outlet_close(struct outlet *outlet)
{
	io_close(outlet->fd);
	if (outlet->temporary)
		unlink(outlet->temporary);
	free(outlet->temporary);
	free(outlet->path);
}
