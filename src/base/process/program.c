#include "cachepipe/base/process/program.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/process.h"
#include "cachepipe/base/thread.h"

#define LARGEST_COMPLAINT (4 * KIB)

/* The deadline and the caller's cancellation both raise the child's own cancel, which kills it. */
struct child {
	const struct program *program;
	const char *title;
	pid_t pid;
	bool own_group;
	int output[2], errors[2]; /* Pipes. */
	int stopped;              /* Becomes readable when `cancel` is raised. */
	struct buffer complaint;  /* The start of a quoted standard error. */
	struct cancel cancel;
};

/* Steps over one word, and leaves it in `word` without its quotes. */
static bool take_word(const char **rest, const char *title, struct buffer *word, struct error *error)
{
	const char *at = *rest;
	char quote = '\0';

	for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
		if (*at == quote) {
			quote = '\0';
		} else if (!quote && (*at == '"' || *at == '\'')) {
			quote = *at;
		} else {
			bool escapes =
				*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1])));

			at += escapes;
			buffer_add(word, at, 1);
		}
	}
	*rest = at;
	return !quote || fail(error, ERROR_FAILED, "%s has a %c that is never closed", title, quote);
}

bool program_split(const char *line, const char *title, struct strings *words, struct error *error)
{
	while (*line && *line != '#') {
		if (isspace((unsigned char)*line)) {
			line++;
			continue;
		}

		CLEANUP(buffer_free) struct buffer word = { 0 };

		if (!take_word(&line, title, &word, error))
			return false;
		strings_add(words, buffer_text(&word));
	}
	return words->count > 0 || fail(error, ERROR_FAILED, "%s names no program", title);
}

static size_t count_list(const char *const *list)
{
	size_t count = 0;

	while (list && list[count])
		count++;
	return count;
}

static bool is_overridden(const char *variable, const char *const *settings)
{
	for (; settings && *settings; settings++) {
		size_t length = strcspn(*settings, "=");

		if (strncmp(variable, *settings, length) == 0 && variable[length] == '=')
			return true;
	}
	return false;
}

/* Our environment with the settings applied: a new array of borrowed strings. */
static const char **make_environment(const char *const *settings)
{
	const char *const *ours = (const char *const *)environ;
	const char **list = memory_new(count_list(ours) + count_list(settings) + 1, sizeof(*list));
	size_t count = 0;

	for (; ours && *ours; ours++)
		if (!is_overridden(*ours, settings))
			list[count++] = *ours;
	for (; settings && *settings; settings++)
		if (strchr(*settings, '='))
			list[count++] = *settings;
	return list;
}

/* This and the next three return an error number, as posix_spawn does. */
static int set_files(const struct child *child, posix_spawn_file_actions_t *actions)
{
	const struct program *program = child->program;
	int errors = program->errors == PROGRAM_STDERR_MERGED ? child->output[1] : child->errors[1];
	int status = posix_spawn_file_actions_adddup2(actions, child->output[1], STDOUT_FILENO);

	if (status == 0 && program->errors != PROGRAM_STDERR_SHARED)
		status = posix_spawn_file_actions_adddup2(actions, errors, STDERR_FILENO);
	/* Our standard input may be an archive, which the child must not eat. */
	if (status == 0)
		status = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	if (status == 0 && program->directory)
		status = posix_spawn_file_actions_addchdir_np(actions, program->directory);
	return status;
}

/* Our threads block signals and ignore SIGPIPE, and a child would inherit both. */
static int set_signals(const struct child *child, posix_spawnattr_t *attributes)
{
	short flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
		      (child->own_group ? POSIX_SPAWN_SETPGROUP : 0);
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);

	int status = posix_spawnattr_setsigmask(attributes, &none);

	if (status == 0)
		status = posix_spawnattr_setsigdefault(attributes, &all);
	return status == 0 ? posix_spawnattr_setflags(attributes, flags) : status;
}

static int spawn_with(struct child *child, const posix_spawn_file_actions_t *actions,
		      const posix_spawnattr_t *attributes)
{
	const struct strings *words = child->program->words;
	AUTO_FREE char **arguments = memory_new(words->count + 1, sizeof(*arguments));
	AUTO_FREE const char **environment = make_environment(child->program->settings);

	memcpy(arguments, words->items, words->count * sizeof(*arguments));
	return posix_spawnp(&child->pid, words->items[0], actions, attributes, arguments,
			    (char *const *)environment);
}

static int spawn(struct child *child)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int status = posix_spawn_file_actions_init(&actions);

	if (status != 0)
		return status;
	status = posix_spawnattr_init(&attributes);
	if (status == 0) {
		status = set_files(child, &actions);
		if (status == 0)
			status = set_signals(child, &attributes);
		if (status == 0)
			status = spawn_with(child, &actions, &attributes);
		posix_spawnattr_destroy(&attributes);
	}
	posix_spawn_file_actions_destroy(&actions);
	return status;
}

static bool start(struct child *child, struct error *error)
{
	child->stopped = os_event_open();
	if (child->stopped >= 0 && pipe2(child->output, O_CLOEXEC) == 0 &&
	    pipe2(child->errors, O_CLOEXEC) == 0)
		errno = spawn(child);
	io_close(child->output[1]);
	io_close(child->errors[1]);
	if (errno == 0)
		return true;
	error_set_errno(error, "cannot run %s", child->title);
	if (errno == ENOENT && strchr(child->program->words->items[0], ' '))
		error_set(error, ERROR_FAILED, "%s (its quotes make all of that the program's name)",
			  error->message);
	return false;
}

static void kill_child(void *context)
{
	const struct child *child = context;

	kill(child->own_group ? -child->pid : child->pid, SIGKILL);
	os_event_raise(child->stopped);
}

static void keep_deadline(void *context)
{
	struct child *child = context;
	struct error error;

	if (cancel_sleep(&child->cancel, child->program->most_seconds * SECOND)) {
		error_set(&error, ERROR_FAILED, "%s took more than %d seconds", child->title,
			  child->program->most_seconds);
		cancel_raise(&child->cancel, &error);
	}
}

/*
 * Reads what a pipe has ready, and keeps it unless `text` is past `limit`. An ended pipe is no longer polled.
 */
static bool drain(const struct child *child, struct pollfd *pipe, struct buffer *text, size_t limit,
		  struct error *error)
{
	char chunk[16 * KIB];

	if (!pipe->revents)
		return true;

	ssize_t size = read(pipe->fd, chunk, sizeof(chunk));

	if (size < 0)
		return errno == EINTR || fail_errno(error, "cannot read from %s", child->title);
	if (size == 0)
		pipe->fd = -1;
	return text->size > limit || buffer_append(text, chunk, (size_t)size) || fail_memory(error);
}

/*
 * Reads until the output ends. A daemon that the program leaves behind may hold its standard error for ever.
 */
static bool collect(struct child *child, struct buffer *output, struct error *error)
{
	enum {
		OUTPUT,
		ERRORS,
		STOPPED
	};
	struct pollfd waited[] = { [OUTPUT] = { .fd = child->output[0], .events = POLLIN },
				   [ERRORS] = { .fd = child->errors[0], .events = POLLIN },
				   [STOPPED] = { .fd = child->stopped, .events = POLLIN } };
	size_t largest = child->program->largest_output, limit = output->size + largest;

	while (waited[OUTPUT].fd >= 0) {
		if (poll(waited, COUNT_OF(waited), -1) < 0) {
			if (errno == EINTR)
				continue;
			return fail_errno(error, "cannot wait for %s", child->title);
		}
		if (!cancel_check(&child->cancel, error) ||
		    !drain(child, &waited[ERRORS], &child->complaint, LARGEST_COMPLAINT, error) ||
		    !drain(child, &waited[OUTPUT], output, limit, error))
			return false;
		if (output->size > limit)
			return fail(error, ERROR_FAILED, "%s printed more than %zu KiB", child->title,
				    largest / KIB);
	}
	return true;
}

/* Where SIGCHLD is ignored there is no status to be had, and the output alone decides. */
static siginfo_t await_exit(const struct child *child, int options)
{
	siginfo_t end = { .si_code = CLD_EXITED };

	while (waitid(P_PID, (id_t)child->pid, &end, WEXITED | options) != 0)
		if (errno != EINTR)
			return (siginfo_t){ .si_code = CLD_EXITED };
	return end;
}

static bool fail_exit(struct child *child, const siginfo_t *end, struct error *error)
{
	struct pollfd errors = { .fd = child->errors[0], .events = POLLIN };

	if (poll(&errors, 1, 0) > 0 && !drain(child, &errors, &child->complaint, LARGEST_COMPLAINT, error))
		return false;

	const char *complaint = buffer_text(&child->complaint);
	int length = (int)strcspn(complaint, "\r\n");

	return fail(error, ERROR_FAILED, "%s %s %d%s%.*s", child->title,
		    end->si_code == CLD_EXITED ? "exited with status" : "was killed by signal",
		    end->si_status, length ? ": " : "", length, complaint);
}

static bool supervise(struct child *child, struct buffer *output, struct error *error)
{
	struct cancel_watch watch;
	struct thread timer;

	cancel_watch(&child->cancel, &watch, kill_child, child);
	if (!thread_start(&timer, "timer", 1, keep_deadline, child, error) || !collect(child, output, error))
		cancel_raise(&child->cancel, error);

	/* It is reaped only once nothing can kill it, or its id might be another's by then. */
	await_exit(child, WNOWAIT);
	cancel_unwatch(&child->cancel, &watch);

	siginfo_t end = await_exit(child, 0);
	bool ok = cancel_check(&child->cancel, error);

	cancel_raise(&child->cancel, &(struct error){ .kind = ERROR_CANCELLED });
	thread_join(&timer);
	if (ok && (end.si_code != CLD_EXITED || end.si_status != 0))
		return fail_exit(child, &end, error);
	return ok;
}

bool program_run(const struct program *program, struct buffer *output, struct cancel *cancel,
		 struct error *error)
{
	/*
	 * A group of its own lets us kill its children too, but would keep it from prompting on a terminal.
	 */
	bool may_prompt = program->errors == PROGRAM_STDERR_SHARED && isatty(STDERR_FILENO);
	struct child child = { .program = program,
			       .title = program->title ? program->title : program->words->items[0],
			       .own_group = !may_prompt,
			       .output = { -1, -1 },
			       .errors = { -1, -1 },
			       .stopped = -1 };

	cancel_init(&child.cancel, cancel);

	bool started = start(&child, error);
	int cause = started ? 0 : errno;
	bool ok = started && supervise(&child, output, error);

	cancel_destroy(&child.cancel);
	io_close(child.output[0]);
	io_close(child.errors[0]);
	io_close(child.stopped);
	buffer_free(&child.complaint);
	errno = cause;
	return ok;
}
