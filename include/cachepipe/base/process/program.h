/* Running another program, without a shell, for what it prints. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

/* What becomes of the program's standard error. */
enum program_stderr {
	PROGRAM_STDERR_QUOTED, /* If the program fails, the error ends with the first line. */
	PROGRAM_STDERR_MERGED, /* It is part of the output, since some tools print their version there. */
	PROGRAM_STDERR_SHARED, /* It is cachepipe's own, so the program may prompt on a terminal. */
};

struct program {
	const struct strings *words; /* The program, which is looked for on PATH, and its arguments. */
	const char *title;           /* What messages call it; NULL for its first word. */
	const char *directory;       /* Where it runs; NULL for the working directory. */

	/* Changes to the environment, in a list that ends in NULL: "NAME=value" sets and "NAME" unsets. */
	const char *const *settings;
	enum program_stderr errors;
	size_t largest_output; /* The program is killed if it prints more bytes than this. */
	int most_seconds;      /* It is also killed after this long, and on cancellation. */
};

/*
 * Runs the program with an empty standard input, and appends its output, as text, to `output`. Anything but
 * exit status 0 is ERROR_FAILED, and `errno` is then ENOENT if, and only if, there is no such program.
 */
bool program_run(const struct program *program, struct buffer *output, struct cancel *cancel,
		 struct error *error);

/*
 * Cuts a command line into words at white space, with a shell's quotes, backslashes and comments but none of
 * its expansions. Fails unless there is a word; `title` is what the message calls the line.
 */
bool program_split(const char *line, const char *title, struct strings *words, struct error *error);
