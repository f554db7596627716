#include "cli/output/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool names_descriptor(const char *name, int fd)
{
	struct stat named, opened;

	return stat(name, &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
	       named.st_ino == opened.st_ino && !S_ISCHR(named.st_mode);
}

bool output_open(struct output *output, const char *option, const char *name, bool append,
		 struct error *error)
{
	*output = (struct output){ .name = name };
	if (!name)
		return true;

	/* Opening /dev/stderr anew would truncate a log, or write over it from the start. */
	if (strcmp(name, "-") == 0 || names_descriptor(name, STDOUT_FILENO))
		*output = (struct output){ .file = stdout, .name = "standard output", .is_stdout = true };
	else if (names_descriptor(name, STDERR_FILENO))
		output->file = stderr;
	else
		output->file = fopen(name, append ? "ae" : "we");
	return output->file || fail(error, errno == ENOMEM ? ERROR_FAILED : ERROR_USAGE,
				    "%s: cannot write %s: %m", option, name);
}

static void note_failure(struct output *output, int cause)
{
	if (output->failure == 0)
		output->failure = cause;
}

void output_json_part(struct output *output, const char *before, json_t *value)
{
	if (output->file) {
		/* Enough digits for nanoseconds, and too few for the noise of binary fractions. */
		char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) : NULL;

		if (!text)
			note_failure(output, ENOMEM);
		else if (fprintf(output->file, "%s%s", before, text) < 0)
			note_failure(output, errno);
		free(text);
	}
	json_decref(value);
}

void output_json(struct output *output, json_t *value)
{
	output_json_part(output, "", value);
	if (output->file && (fputc('\n', output->file) == EOF || fflush(output->file) != 0))
		note_failure(output, errno);
}

bool output_close(struct output *output, struct error *error)
{
	FILE *file = output->file;

	if (!file)
		return true;
	output->file = NULL;

	/* stdio remembers that a write failed, but not why; writing again brings the cause back. */
	if (ferror(file))
		fputc('\n', file);
	if (fflush(file) != 0)
		note_failure(output, errno);
	if (ferror(file))
		note_failure(output, EIO);
	clearerr(file);
	if (file != stdout && file != stderr && fclose(file) != 0)
		note_failure(output, errno);
	errno = output->failure;
	return output->failure == 0 || fail_errno(error, "cannot write to %s", output->name);
}
