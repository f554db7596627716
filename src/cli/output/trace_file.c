#include "cli/output/trace_file.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"

static bool is_directory(const char *name)
{
	struct stat status;

	return stat(name, &status) == 0 ? S_ISDIR(status.st_mode) : name[strlen(name) - 1] == '/';
}

/* The names sort by time. A process id would not keep them apart: containers repeat them. */
static bool open_new(struct trace_file *file, const char *stem, const char *separator,
		     enum trace_format format, struct error *error)
{
	static const char *const endings[] = {
		[TRACE_NDJSON] = "ndjson", [TRACE_TEXT] = "txt", [TRACE_PERFETTO] = "json"
	};
	int64_t now = clock_wall();
	char date[32] = "", random[7];
	struct tm parts;

	if (gmtime_r(&(time_t){ now / SECOND }, &parts))
		strftime(date, sizeof(date), "%Y%m%dT%H%M%S", &parts);
	io_random_name(random, sizeof(random) - 1);
	file->path = text_printf("%s%s%s.%03dZ-%s.%s", stem, separator, date,
				 (int)(now % SECOND / MILLISECOND), random, endings[format]);
	return output_open(&file->output, "--trace", file->path, true, error);
}

static bool is_own_regular_file(FILE *file)
{
	struct stat status;

	return file != stdout && file != stderr && fstat(fileno(file), &status) == 0 &&
	       S_ISREG(status.st_mode);
}

/* Each writer holds a shared lock, so one who can have the file alone is the first. */
static bool open_named(struct trace_file *file, const char *name, enum trace_format format,
		       struct error *error)
{
	if (!output_open(&file->output, "--trace", name, true, error))
		return false;
	if (!is_own_regular_file(file->output.file))
		return true;

	int fd = fileno(file->output.file);
	bool in_use = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;

	if (in_use && format == TRACE_PERFETTO)
		return output_close(&file->output, error) && open_new(file, name, "-", format, error);
	if (!in_use && ftruncate(fd, 0) != 0)
		return fail(error, ERROR_USAGE, "--trace: cannot write %s: %m", name);
	flock(fd, LOCK_SH);
	return true;
}

bool trace_file_open(struct trace_file *file, const char *name, enum trace_format format, struct error *error)
{
	/* Holds any one event, which then takes one write, and so is not cut into by another process's. */
	static char buffer[64 * KIB];
	bool in_directory = is_directory(name);

	if (in_directory && mkdir(name, 0777) != 0 && errno != EEXIST)
		return fail(error, ERROR_USAGE, "--trace: cannot make %s: %m", name);
	if (in_directory ? !open_new(file, name, "/cachepipe-", format, error)
			 : !open_named(file, name, format, error))
		return false;
	if (is_own_regular_file(file->output.file))
		setvbuf(file->output.file, buffer, _IOFBF, sizeof(buffer));
	return true;
}
