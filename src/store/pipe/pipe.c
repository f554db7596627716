/* "-": an archive on standard input or standard output. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/os/process.h"
#include "store/registry.h"

/* The usual 64 KiB would have the two processes take turns. */
#define PIPE_CAPACITY (1 << 20)

struct pipe_store {
	struct backend backend;
	bool is_socket;
	size_t write_limit; /* The most that a write takes without blocking, once poll allows one. */
};

static struct pipe_store *pipe_of(const struct call *call)
{
	return (struct pipe_store *)call->operation->backend;
}

static void ring(void *context)
{
	os_event_raise(*(int *)context);
}

static bool await(struct call *call, int fd, short events)
{
	struct pollfd fds[] = { { .fd = fd, .events = events }, { .fd = -1, .events = POLLIN } };
	struct cancel_watch watch;

	if (poll(fds, 1, 0) > 0)
		return cancel_check(call->cancel, call->error);

	int bell = fds[1].fd = os_event_open();

	if (bell < 0)
		return fail_errno(call->error, "cannot wait for the pipe");
	cancel_watch(call->cancel, &watch, ring, &bell);

	int ready;

	do
		ready = poll(fds, COUNT_OF(fds), -1);
	while (ready < 0 && errno == EINTR);

	bool ok = ready > 0 || fail_errno(call->error, "cannot wait for the pipe");

	cancel_unwatch(call->cancel, &watch);
	io_close(bell);
	return ok && cancel_check(call->cancel, call->error);
}

static enum store_result open_input(struct call *call, struct local_file *file)
{
	if (isatty(STDIN_FILENO)) {
		error_set(call->error, ERROR_USAGE,
			  "will not read an archive from a terminal (redirect standard input)");
		return STORE_FAILED;
	}
	os_enlarge_pipe(STDIN_FILENO, PIPE_CAPACITY);
	file->fd = STDIN_FILENO;
	file->version.size = STORE_UNSIZED;
	return STORE_OK;
}

static bool read_input(struct call *call, struct local_file *file, uint64_t offset, void *data, size_t size,
		       size_t *got)
{
	(void)offset;
	for (*got = 0; *got < size;) {
		if (!await(call, file->fd, POLLIN))
			return false;

		ssize_t count = read(file->fd, (char *)data + *got, size - *got);

		if (count == 0)
			break;
		if (count > 0)
			*got += (size_t)count;
		else if (errno != EINTR && errno != EAGAIN)
			return fail_errno(call->error, "cannot read standard input");
	}
	return true;
}

static bool open_output(struct call *call, struct local_file *file)
{
	struct pipe_store *pipe = pipe_of(call);
	struct stat status;

	if (isatty(STDOUT_FILENO))
		return fail(call->error, ERROR_USAGE,
			    "will not write an archive to a terminal (redirect standard output)");
	if (fstat(STDOUT_FILENO, &status) != 0)
		return fail_errno(call->error, "cannot write to standard output");
	file->fd = STDOUT_FILENO;
	pipe->is_socket = S_ISSOCK(status.st_mode);
	pipe->write_limit = SSIZE_MAX;
	if (!S_ISFIFO(status.st_mode))
		return true;
	os_enlarge_pipe(STDOUT_FILENO, PIPE_CAPACITY);

	/* O_NONBLOCK on the inherited descriptor would change it for other processes too. */
	int own = open(os_alias_of(STDOUT_FILENO).path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	if (own >= 0)
		file->fd = own;
	else
		pipe->write_limit = PIPE_BUF;
	return true;
}

static bool write_output(struct call *call, struct local_file *file, const void *data, size_t size)
{
	const struct pipe_store *pipe = pipe_of(call);

	for (size_t done = 0; done < size;) {
		const char *rest = (const char *)data + done;
		size_t step = size - done < pipe->write_limit ? size - done : pipe->write_limit;

		if (!await(call, file->fd, POLLOUT))
			return false;

		ssize_t count = pipe->is_socket ? send(file->fd, rest, step, MSG_DONTWAIT | MSG_NOSIGNAL)
						: write(file->fd, rest, step);

		if (count >= 0)
			done += (size_t)count;
		else if (errno != EINTR && errno != EAGAIN)
			return fail_errno(call->error, "cannot write to standard output");
	}
	return true;
}

static enum store_result finish_output(struct call *call, struct local_file *file, bool overwrite)
{
	(void)overwrite;
	if (driver_flush(file))
		return STORE_OK;
	error_set_errno(call->error, "cannot write to standard output");
	return STORE_FAILED;
}

static void close_own(struct local_file *file)
{
	if (file->fd > STDERR_FILENO)
		io_close(file->fd);
}

/* Nothing is ever in the way of a save. */
static enum store_result stat_pipe(struct call *call, struct look *look)
{
	(void)call, (void)look;
	return STORE_MISSING;
}

static enum store_result remove_pipe(struct call *call, const struct store_version *only)
{
	(void)only;
	error_set(call->error, ERROR_USAGE, "cannot remove '-', which stands for standard input or output");
	return STORE_FAILED;
}

static const struct local_driver local = {
	.open = open_input,
	.read = read_input,
	.create = open_output,
	.write = write_output,
	.publish = finish_output,
	.close = close_own,
};

const struct driver pipe_driver = {
	.name = "pipe",
	.size = sizeof(struct pipe_store),
	.features = STORE_PIPE,
	.stat = stat_pipe,
	.remove = remove_pipe,
	.local = &local,
};
