#include "restore/export/export_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/name.h"

static bool fail_writing(const struct export_file *output, struct error *error)
{
	return fail_errno(error, "cannot write to %s",
			  strcmp(output->name, "-") == 0 ? "standard output" : output->name);
}

static bool open_temporary(struct export_file *output, bool exists, struct error *error)
{
	char random[11];

	/* A symlink stays, and the file that it leads to is replaced. */
	output->path = exists ? realpath(output->name, NULL) : strdup(output->name);
	if (!output->path)
		return fail_writing(output, error);
	io_random_name(random, sizeof(random) - 1);

	int directory_length = (int)(name_leaf(output->path) - output->path);
	char *temporary = text_printf("%.*s.cachepipe-export-%s", directory_length, output->path, random);

	if (temporary)
		output->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (output->fd >= 0) {
		output->temporary = temporary;
		return true;
	}
	fail_writing(output, error);
	free(temporary);
	return false;
}

bool export_file_open(struct export_file *output, const char *name, struct error *error)
{
	struct stat status;
	bool exists = stat(name, &status) == 0;

	*output = (struct export_file){ .name = name, .fd = -1 };
	if (strcmp(name, "-") == 0)
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (exists && !S_ISREG(status.st_mode))
		output->fd = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	else
		return open_temporary(output, exists, error);
	return output->fd >= 0 || fail_writing(output, error);
}

static bool write_out(void *context, const void *data, size_t size, struct error *error)
{
	const struct export_file *output = context;

	return io_write(output->fd, data, size) || fail_writing(output, error);
}

struct stream_out export_file_stream(struct export_file *output)
{
	return (struct stream_out){ write_out, output };
}

bool export_file_commit(struct export_file *output, struct error *error)
{
	if (!output->temporary)
		return true;
	if (fsync(output->fd) != 0 || rename(output->temporary, output->path) != 0)
		return fail_writing(output, error);
	free(output->temporary);
	output->temporary = NULL;
	return true;
}

void export_file_close(struct export_file *output)
{
	io_close(output->fd);
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	free(output->path);
}
