#include "cli/process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/io.h"
#include "cli/process/process.h"

#define CANNOT_RUN 126
#define NOT_FOUND 127

/* What a child that could not become the command sends back. */
struct mishap {
	int entered; /* The directory. */
	int cause;
};

/* The results of an outer `run` would be taken for this one's. */
static bool is_passed_on(const char *variable, const struct strings *settings, bool moved)
{
	for (size_t i = 0; i < settings->count; i++)
		if (strncmp(variable, settings->items[i], strcspn(settings->items[i], "=") + 1) == 0)
			return false;
	if (text_starts_with(variable, "CACHEPIPE_RESULT=") ||
	    text_starts_with(variable, "CACHEPIPE_RESULT_"))
		return false;
	return !moved || !text_starts_with(variable, "PWD=");
}

/* Not setenv, which would race with the threads that the stores keep. */
static void make_environment(struct strings *variables, const char *directory, const struct strings *settings)
{
	AUTO_FREE char *moved = strcmp(directory, ".") == 0 ? NULL : realpath(directory, NULL);

	if (moved)
		strings_addf(variables, "PWD=%s", moved);

	for (size_t i = 0; i < settings->count; i++)
		strings_add(variables, settings->items[i]);
	for (char **each = environ; *each; each++)
		if (is_passed_on(*each, settings, moved != NULL))
			strings_add(variables, *each);
	*array_add(variables) = NULL;
}

static noreturn void become(char **argv, char **variables, const char *directory, int mishaps)
{
	struct mishap mishap = { .entered = strcmp(directory, ".") == 0 || chdir(directory) == 0 };

	if (mishap.entered) {
		process_reset();

		/* The program is looked for on the PATH that it gets, which --ccache may have changed. */
		environ = variables;
		execvp(argv[0], argv);
	}
	mishap.cause = errno;
	io_write(mishaps, &mishap, sizeof(mishap));
	_exit(mishap.entered && mishap.cause == ENOENT ? NOT_FOUND : CANNOT_RUN);
}

/* A key pressed at the terminal has signalled the whole group, and many programs take a second as "now". */
static bool has_reached(pid_t child, const siginfo_t *caught)
{
	return caught->si_code == SI_KERNEL && caught->si_signo != SIGHUP && getpgid(child) == getpgrp();
}

static void await(pid_t child, struct child_end *end)
{
	const sigset_t *awaited = process_relayed_signals();
	siginfo_t caught;
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		if (sigwaitinfo(awaited, &caught) < 0 || caught.si_signo == SIGCHLD)
			continue;
		if (caught.si_signo != SIGUSR1 && caught.si_signo != SIGUSR2)
			end->interrupted = true;
		if (!has_reached(child, &caught))
			kill(child, caught.si_signo);
	}
	end->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	end->status = end->signal ? 128 + end->signal : WEXITSTATUS(status);
}

static bool spawn(char **argv, char **variables, const char *directory, struct child_end *end,
		  struct error *error)
{
	struct mishap mishap;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return fail_errno(error, "cannot run %s", argv[0]);

	pid_t child = fork();

	if (child == 0)
		become(argv, variables, directory, ends[1]);
	io_close(ends[1]);

	/*
	 * Awaiting comes first, so that signals are passed on even to a child that hangs on its way to exec.
	 */
	if (child > 0)
		await(child, end);

	bool failed = child < 0 || io_read(ends[0], &mishap, sizeof(mishap)) == sizeof(mishap);

	io_close(ends[0]);
	if (child < 0)
		return fail_errno(error, "cannot run %s", argv[0]);
	if (!failed)
		return true;
	errno = mishap.cause;
	return mishap.entered ? fail_errno(error, "cannot run %s", argv[0])
			      : fail_errno(error, "cannot run %s in %s", argv[0], directory);
}

bool child_run(char **argv, const char *directory, const struct strings *settings, struct child_end *end,
	       struct error *error)
{
	CLEANUP(strings_free) struct strings variables = { 0 };

	*end = (struct child_end){ .status = CANNOT_RUN };

	make_environment(&variables, directory, settings);
	return spawn(argv, variables.items, directory, end, error);
}
