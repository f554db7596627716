/* credential_process. Its deadline and the caller's cancellation raise one cancel, which kills the child. */
#include "store/s3/auth/source.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/thread.h"
#include "store/s3/auth/parse.h"

#define LARGEST_OUTPUT (64 * KIB)
#define MOST_SECONDS 60

struct child {
	const char *program;
	pid_t pid;
	bool own_group;
	int output;  /* The reading end of its standard output. */
	int stopped; /* Becomes readable when `cancel` is raised. */
	struct cancel cancel;
};

/* Steps over one word, and leaves it in `word` without its quotes. */
static bool take_word(const char **rest, struct buffer *word, struct error *error)
{
	const char *at = *rest;
	char quote = '\0';

	word->size = 0;
	for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
		if (*at == quote) {
			quote = '\0';
		} else if (!quote && (*at == '"' || *at == '\'')) {
			quote = *at;
		} else {
			at += *at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1])));
			if (!buffer_append(word, at, 1))
				return fail_memory(error);
		}
	}
	*rest = at;
	return !quote || fail(error, ERROR_FAILED, "credential_process has a %c that is never closed", quote);
}

bool credentials_process_split(const char *command, struct strings *words, struct error *error)
{
	struct buffer word = { 0 };
	bool ok = true;

	while (ok && *command && *command != '#') {
		if (isspace((unsigned char)*command))
			command++;
		else
			ok = take_word(&command, &word, error) &&
			     (strings_add(words, buffer_text(&word)) || fail_memory(error));
	}
	buffer_free(&word);
	return ok && (words->count > 0 || fail(error, ERROR_FAILED, "credential_process names no program"));
}

/* Our threads block signals and ignore SIGPIPE, and a child would inherit both. Returns an error number. */
static int spawn_with(struct child *child, char **words, const posix_spawn_file_actions_t *actions)
{
	short flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
		      (child->own_group ? POSIX_SPAWN_SETPGROUP : 0);
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int status = posix_spawnattr_init(&attributes);

	if (status != 0)
		return status;
	sigemptyset(&none);
	sigfillset(&all);
	if ((status = posix_spawnattr_setsigmask(&attributes, &none)) == 0 &&
	    (status = posix_spawnattr_setsigdefault(&attributes, &all)) == 0 &&
	    (status = posix_spawnattr_setflags(&attributes, flags)) == 0)
		status = posix_spawnp(&child->pid, words[0], actions, &attributes, words, environ);
	posix_spawnattr_destroy(&attributes);
	return status;
}

/* Our standard input may be an archive, which the child must not eat. */
static int spawn(struct child *child, char **words, int output)
{
	posix_spawn_file_actions_t actions;
	int status = posix_spawn_file_actions_init(&actions);

	if (status != 0)
		return status;
	if ((status = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)) == 0 &&
	    (status = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)) ==
		    0)
		status = spawn_with(child, words, &actions);
	posix_spawn_file_actions_destroy(&actions);
	return status;
}

static bool start(struct child *child, char **words, struct error *error)
{
	int ends[2];

	if ((child->stopped = eventfd(0, EFD_CLOEXEC)) >= 0 && pipe2(ends, O_CLOEXEC) == 0) {
		child->output = ends[0];
		errno = spawn(child, words, ends[1]);
		io_close(ends[1]);
		if (errno == 0)
			return true;
	}
	error_set_errno(error, "cannot run the credential_process %s", child->program);
	if (errno == ENOENT && strchr(child->program, ' '))
		error_set(error, ERROR_FAILED, "%s (its quotes make all of that the program's name)",
			  error->message);
	return false;
}

static void kill_child(void *context)
{
	const struct child *child = context;

	kill(child->own_group ? -child->pid : child->pid, SIGKILL);
	eventfd_write(child->stopped, 1);
}

static void keep_deadline(void *context)
{
	struct child *child = context;
	struct error error;

	if (cancel_sleep(&child->cancel, MOST_SECONDS * SECOND)) {
		error_set(&error, ERROR_FAILED, "the credential_process %s took more than %d seconds",
			  child->program, MOST_SECONDS);
		cancel_raise(&child->cancel, &error);
	}
}

static bool collect(const struct child *child, struct buffer *output, struct error *error)
{
	struct pollfd waited[] = { { .fd = child->output, .events = POLLIN },
				   { .fd = child->stopped, .events = POLLIN } };
	char chunk[4 * KIB];

	for (;;) {
		int ready = poll(waited, COUNT_OF(waited), -1);

		if (!cancel_check(&child->cancel, error))
			return false;

		ssize_t size = ready < 0 ? -1 : read(child->output, chunk, sizeof(chunk));

		if (size == 0)
			return true;
		if (size < 0 && errno != EINTR)
			return fail_errno(error, "cannot read from the credential_process %s",
					  child->program);
		if (size > 0 && !buffer_append(output, chunk, (size_t)size))
			return fail_memory(error);
		if (output->size > LARGEST_OUTPUT)
			return fail(error, ERROR_FAILED,
				    "the credential_process %s printed more than %zu KiB", child->program,
				    LARGEST_OUTPUT / KIB);
	}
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
		return fail(error, ERROR_FAILED, "the credential_process %s %s %d", child->program,
			    end.si_code == CLD_EXITED ? "exited with status" : "was killed by signal",
			    end.si_status);
	return ok;
}

bool credentials_process_run(const char *command, struct credentials *credentials, struct cancel *cancel,
			     struct error *error)
{
	/* A group lets us kill its children too, but would keep it from prompting on a terminal. */
	struct child child = { .own_group = !isatty(STDERR_FILENO), .output = -1, .stopped = -1 };
	struct strings words = { 0 };
	struct buffer output = { 0 };
	bool ok = credentials_process_split(command, &words, error) &&
		  (array_grow(&words) || fail_memory(error));

	cancel_init(&child.cancel, cancel);
	if (ok) {
		words.items[words.count] = NULL;
		child.program = words.items[0];
		ok = start(&child, words.items, error) && supervise(&child, &output, error);
	}
	if (ok && !credentials_parse_process(buffer_text(&output), output.size, credentials, error))
		ok = fail(error, error->kind, "cannot use the output of the credential_process %s: %s",
			  child.program, error->message);
	cancel_destroy(&child.cancel);
	io_close(child.output);
	io_close(child.stopped);
	buffer_free(&output);
	strings_free(&words);
	return ok;
}
